//! Bundles the console into `$OUT_DIR/console`, which the server embeds. Nothing is written to the source tree.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

/// The directory in which `scripts/package` puts the bundle, so that building from a package does not require Node.js.
const PREBUILT_DIRECTORY: &str = "console/built";
const LOCK_FILE: &str = "package-lock.json";
const SOURCES: [&str; 7] = [LOCK_FILE, "package.json", ".npmrc", "tsconfig.json", "build.mjs", "bundle.mjs", "src"];
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=TRAMLINE_CONSOLE");
    let output_directory = PathBuf::from(env::var("OUT_DIR")?);
    let work_directory = output_directory.join("console-sources");
    let bundle_directory = output_directory.join("console");
    remove_directory(&bundle_directory)?;
    fs::create_dir_all(&bundle_directory)?;
    // Generated here because interpolating `$OUT_DIR` in the attribute would add six crates to rust-embed's
    // dependencies.
    fs::write(
        output_directory.join("console.rs"),
        format!("#[derive(rust_embed::Embed)] #[folder = {bundle_directory:?}] struct ConsoleFiles;"),
    )?;

    let is_required = match env::var("TRAMLINE_CONSOLE").unwrap_or_default().as_str() {
        "skip" => return Ok(()),
        "require" => true,
        "" => false,
        other => return Err(format!("TRAMLINE_CONSOLE is {other}; it can be skip or require").into()),
    };
    if Path::new(PREBUILT_DIRECTORY).is_dir() {
        println!("cargo::rerun-if-changed={PREBUILT_DIRECTORY}");
        return Ok(copy_recursively(Path::new(PREBUILT_DIRECTORY), &bundle_directory)?);
    }

    fs::create_dir_all(&work_directory)?;
    remove_directory(&work_directory.join("src"))?;
    for source in SOURCES {
        println!("cargo::rerun-if-changed=console/{source}");
        copy_recursively(&Path::new("console").join(source), &work_directory.join(source))?;
    }
    match install_packages(&work_directory) {
        Ok(()) => {
            run_command(Command::new("node").arg("build.mjs").arg(&bundle_directory).current_dir(&work_directory))?
        }
        Err(error) if is_required => return Err(error.into()),
        Err(error) => println!(
            "cargo::warning=Built without the console ({error}). To get it, install Node.js 26 or later with npm, \
             and build again with TRAMLINE_CONSOLE=require."
        ),
    }
    Ok(())
}

/// Runs `npm ci`, unless the packages of the current lock file are already installed.
fn install_packages(work_directory: &Path) -> io::Result<()> {
    let lock_contents = fs::read(work_directory.join(LOCK_FILE))?;
    let marker_path = work_directory.join("node_modules/.installed");
    if fs::read(&marker_path).is_ok_and(|installed_lock| installed_lock == lock_contents) {
        return Ok(());
    }
    run_command(
        Command::new(NPM).args(["ci", "--omit=dev", "--engine-strict", "--prefer-offline"]).current_dir(work_directory),
    )?;
    fs::write(marker_path, lock_contents)
}

fn run_command(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| io::Error::other(format!("{program} cannot be run: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    eprintln!("{stderr}");
    Err(io::Error::other(format!("{program} failed: {}", stderr.lines().next().unwrap_or_default())))
}

fn copy_recursively(source: &Path, destination: &Path) -> io::Result<()> {
    if !source.is_dir() {
        // Avoids `fs::copy`, which would preserve a read-only source's permissions.
        return fs::write(destination, fs::read(source)?);
    }
    fs::create_dir_all(destination)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        copy_recursively(&entry.path(), &destination.join(entry.file_name()))?;
    }
    Ok(())
}

fn remove_directory(directory: &Path) -> io::Result<()> {
    if directory.exists() { fs::remove_dir_all(directory) } else { Ok(()) }
}
