//! This program's own file, which may be deleted while it runs.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use aloft_agent::protocol::SPARE_AGENT;
use aloft_base::AtomicFile;
use aloft_system::{Os, ThisOs};

use crate::node::Node;

/// Where it was started from, whether or not it is still there.
pub fn path() -> io::Result<PathBuf> {
    let link = std::env::current_exe()?;
    let bytes = link.as_os_str().as_bytes();
    let path = bytes.strip_suffix(b" (deleted)").unwrap_or(bytes);
    Ok(OsStr::from_bytes(path).into())
}

/// Each version has another.
pub fn name() -> io::Result<String> {
    let path = path()?;
    Ok(path.file_name().unwrap_or_default().display().to_string())
}

/// Call it first of all, since a Mac can open the file only while it is still there.
pub fn hold() {
    let _ = ThisOs::open_own_program();
}

/// Puts the file back if it is gone.
pub fn restore() -> io::Result<()> {
    let path = path()?;
    if path.exists() {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(Path::new("/")))?;
    let mut draft = AtomicFile::create(&path)?;
    io::copy(&mut ThisOs::open_own_program()?, draft.file())?;
    draft
        .file()
        .set_permissions(Permissions::from_mode(0o755))?;
    draft.file().sync_all()?;
    draft.commit()
}

/// An idle worker has no process that could put the program back, so the head falls back on this.
pub fn keep_spare(node: &Node) -> io::Result<()> {
    let _ = fs::remove_file(node.path(SPARE_AGENT));
    fs::hard_link(path()?, node.path(SPARE_AGENT))
}
