//! A temporary workspace, and the commands run on it.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use tempfile::TempDir;

use super::{mock_server::MockServer, server::TestServer};

pub const BINARY: &str = env!("CARGO_BIN_EXE_tramline");
pub const STAFF_TOKEN: &str = "staff-token-7c1e";
pub const CHAT_TOKEN: &str = "chat-token-52ab";
pub const APP_SECRET: &str = "app-secret-90fd";
/// Every credential that is passed to a command.
pub const CREDENTIALS: [(&str, &str); 7] = [
    ("STAFF_TOKEN", STAFF_TOKEN),
    ("CHAT_TOKEN", CHAT_TOKEN),
    ("WHATSAPP_APP_SECRET", APP_SECRET),
    ("WHATSAPP_ACCESS_TOKEN", "access-token-31d4"),
    ("WHATSAPP_VERIFY_TOKEN", "verify-token-e6b8"),
    ("HANDOFF_TOKEN", "handoff-token-4a77"),
    ("OPENAI_API_KEY", "model-key-b209"),
];

pub struct TestWorkspace {
    pub mock_server: Arc<MockServer>,
    directory: TempDir,
    environment: Vec<(String, String)>,
}

/// The result of a command that has exited.
#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn get_repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

impl TestWorkspace {
    /// Copies `tests/fixtures/shop`, on the embedded store and with no model.
    pub fn new() -> Self {
        Self::from_directory(&get_repository_root().join("tests/fixtures/shop"))
    }

    /// Copies the workspace in `source_directory`. `${OUTSIDE}` in its files is the mock server's URL.
    pub fn from_directory(source_directory: &Path) -> Self {
        let workspace = Self {
            mock_server: Arc::new(MockServer::start()),
            directory: TempDir::new().unwrap(),
            environment: vec![],
        };
        let paths = ["tramline.toml", "procedures", "knowledge", "regression"].map(|name| source_directory.join(name));
        for file in paths.iter().flat_map(walkdir::WalkDir::new).flatten().filter(|entry| entry.path().is_file()) {
            workspace.write_file(
                file.path().strip_prefix(source_directory).unwrap(),
                &fs::read_to_string(file.path()).unwrap(),
            );
        }
        let url = workspace.mock_server.url.clone();
        let mut workspace = workspace.with_env("OUTSIDE", &url).with_env("OPENAI_BASE_URL", &format!("{url}/model"));
        for (name, value) in CREDENTIALS {
            workspace = workspace.with_env(name, value);
        }
        workspace
    }

    /// Sets an environment variable for every command.
    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn with_store(self, url: &str) -> Self {
        self.with_env("TRAMLINE_STORE", url)
    }

    /// The mock model responds with 404 until a handler is set.
    pub fn with_model(self) -> Self {
        self.with_env("TRAMLINE_MODEL", "stand-in")
    }

    /// Adds lines to the end of `tramline.toml`, which is inside `[channels.whatsapp]`.
    pub fn with_settings(self, lines: &str) -> Self {
        self.append_to_file("tramline.toml", lines);
        self
    }

    pub fn get_path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(file)
    }

    pub fn read_file(&self, file: &str) -> String {
        fs::read_to_string(self.get_path(file)).unwrap()
    }

    /// Dumps a SQLite file in the workspace as SQL.
    pub fn dump_database(&self, file: &str) -> String {
        super::sqlite::dump_database(&self.get_path(file))
    }

    pub fn write_file(&self, file: impl AsRef<Path>, text: &str) {
        fs::create_dir_all(self.get_path(&file).parent().unwrap()).unwrap();
        fs::write(self.get_path(file), text).unwrap();
    }

    pub fn append_to_file(&self, file: &str, lines: &str) {
        self.write_file(file, &format!("{}\n{lines}\n", self.read_file(file)));
    }

    #[track_caller]
    pub fn replace_in_file(&self, file: &str, old: &str, new: &str) {
        super::assert_contains(self.read_file(file), old);
        self.write_file(file, &self.read_file(file).replace(old, new));
    }

    /// Builds a command that runs `program` in the workspace's directory, isolated from the host's environment
    /// variables.
    pub fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let inherited_variables = std::env::vars_os()
            .filter(|(name, _)| ["PATH", "LLVM_PROFILE_FILE"].iter().any(|inherited_name| name == inherited_name));
        command
            .current_dir(self.directory.path())
            .env_clear()
            .envs(inherited_variables)
            .envs(self.environment.iter().cloned());
        command
    }

    pub fn run_cli(&self, arguments: &[&str]) -> CommandOutput {
        self.run_cli_with_stdin(arguments, "")
    }

    pub fn run_cli_with_stdin(&self, arguments: &[&str], input: &str) -> CommandOutput {
        let mut command = self.build_command(BINARY);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        process.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = process.wait_with_output().unwrap();
        let decode = |bytes| String::from_utf8(bytes).unwrap();
        CommandOutput {
            exit_code: output.status.code().unwrap(),
            stdout: decode(output.stdout),
            stderr: decode(output.stderr),
        }
    }

    /// Runs a command, asserts that it succeeds, and returns its standard output.
    #[track_caller]
    pub fn run_cli_ok(&self, arguments: &[&str]) -> String {
        let output = self.run_cli(arguments);
        assert_eq!(output.exit_code, 0, "{output:?}");
        output.stdout
    }

    /// Starts `tramline serve` on a free port. Call it again for another replica.
    pub fn start_server(&self) -> TestServer {
        TestServer::start(self, self.build_command(BINARY))
    }
}
