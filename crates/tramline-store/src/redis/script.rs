//! The Lua scripts and their digests.

use std::sync::LazyLock;

use redis::{Arg, Cmd};

use super::keys::ID_OFFSET;
use crate::{INBOX_PAGE_SIZE, MAX_INBOX_ENTRIES};

pub static ACCEPT: LazyLock<LuaScript> =
    LazyLock::new(|| LuaScript::with_conversation_prelude(include_str!("scripts/accept.lua")));
pub static LOAD: LazyLock<LuaScript> =
    LazyLock::new(|| LuaScript::with_conversation_prelude(include_str!("scripts/load.lua")));
pub static COMMIT: LazyLock<LuaScript> =
    LazyLock::new(|| LuaScript::with_conversation_prelude(include_str!("scripts/commit.lua")));
pub static PRUNE: LazyLock<LuaScript> = LazyLock::new(|| LuaScript::new(include_str!("scripts/prune.lua").into()));
pub static ERASE: LazyLock<LuaScript> = LazyLock::new(|| LuaScript::new(include_str!("scripts/erase.lua").into()));
pub static EXCHANGE: LazyLock<LuaScript> =
    LazyLock::new(|| LuaScript::new(include_str!("scripts/exchange.lua").into()));

pub struct LuaScript {
    source: String,
    digest: String,
}

impl LuaScript {
    fn new(source: String) -> Self {
        Self { digest: redis::Script::new(&source).get_hash().to_owned(), source }
    }

    fn with_conversation_prelude(body: &str) -> Self {
        let constants = format!(
            "local MAX_INBOX_ENTRIES, INBOX_PAGE_SIZE, ID_START_INDEX = {MAX_INBOX_ENTRIES}, {INBOX_PAGE_SIZE}, {}",
            ID_OFFSET + 1
        );
        Self::new([&constants, include_str!("scripts/shared.lua"), body].join("\n"))
    }

    /// Builds an `EVALSHA` command without its arguments, and reserves `payload_bytes` for them.
    pub fn build_evalsha(&self, keys: &[String], payload_bytes: usize) -> Cmd {
        let mut command = Cmd::with_capacity(keys.len() + 10, keys.len() * 48 + payload_bytes + 192);
        command.arg("EVALSHA").arg(&self.digest).arg(keys.len()).arg(keys);
        command
    }

    /// Converts `evalsha_command` to an `EVAL`, which loads the script on only the node that lacks it.
    pub fn build_eval(&self, evalsha_command: &Cmd) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(&self.source);
        for argument in evalsha_command.args_iter().skip(2) {
            if let Arg::Simple(bytes) = argument {
                command.arg(bytes);
            }
        }
        command
    }
}
