//! `tramline init`: creates a small workspace from a template.

use std::{
    io::{self, Write},
    path::Path,
};

use crate::cli::{CliError, write_file};

macro_rules! include_template {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("template/", $path)))),*] };
}

const TEMPLATE_FILES: [(&str, &str); 8] = include_template![
    "tramline.toml",
    "procedures/actions.toml",
    "procedures/seed.sql",
    "procedures/cancel.md",
    "procedures/choose_order.md",
    "procedures/track.md",
    "regression/setup.txt",
    "regression/orders.txt"
];

pub fn init_workspace(directory: &Path) -> Result<(), CliError> {
    let top_level_paths = ["tramline.toml", "procedures", "regression"].map(|path| directory.join(path));
    if let Some(existing) = top_level_paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(CliError::WorkspaceExists { path: existing.clone() });
    }
    // `.tramline/` stores customers' conversations, which must not be committed with the procedures.
    let gitignore = if directory.join(".gitignore").exists() {
        (".tramline/.gitignore", "*\n")
    } else {
        (".gitignore", ".tramline/\n.env\n")
    };
    for (file, text) in TEMPLATE_FILES.into_iter().chain([gitignore]) {
        write_file(&directory.join(file), text)?;
    }
    let next_steps = "  tramline chat    talk to it; try \"cancel my order\"\n  \
                tramline check   find mistakes in procedures/\n  \
                tramline test    play the conversations in regression/\n  \
                tramline serve   open the console, and take messages";
    Ok(writeln!(io::stdout(), "Made a workspace in {}. In that folder:\n\n{next_steps}", directory.display())?)
}
