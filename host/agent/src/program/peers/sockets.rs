//! The sockets at both ends of a tunnel.
//!
//! They are in /tmp, since the head must name the worker's end before it has logged in there.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use aloft_agent::folder_node::ignore_absence;
use rustix::process::geteuid;

pub fn folder() -> PathBuf {
    format!("/tmp/aloft-tunnels-{}", geteuid().as_raw()).into()
}

/// Makes the socket's folder, and takes away the socket of an earlier tunnel.
pub fn make_room(socket: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700);
    builder.create(folder_of(socket))?;
    require_private(socket)?;
    ignore_absence(fs::remove_file(socket))
}

pub fn bind(socket: &Path) -> io::Result<UnixListener> {
    make_room(socket)?;
    UnixListener::bind(socket)
}

pub fn connect(socket: &Path) -> io::Result<UnixStream> {
    require_private(socket)?;
    UnixStream::connect(socket)
}

/// Another user of the node may have made a folder of that name first.
fn require_private(socket: &Path) -> io::Result<()> {
    let folder = folder_of(socket);
    let found = fs::symlink_metadata(folder)?;
    if found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0 {
        return Ok(());
    }
    let why = format!("{} is not this user's alone", folder.display());
    Err(io::Error::other(why))
}

fn folder_of(socket: &Path) -> &Path {
    socket.parent().unwrap_or(socket)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_socket_is_used_only_in_a_folder_that_nobody_else_can_enter() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("own");
        let socket = folder.join("s");
        drop(bind(&socket).unwrap());
        let _listener = bind(&socket).unwrap();
        connect(&socket).unwrap();

        symlink(&folder, scratch.path().join("link")).unwrap();
        connect(&scratch.path().join("link/s")).unwrap_err();

        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let refusal = connect(&socket).unwrap_err().to_string();
        assert!(refusal.ends_with("is not this user's alone"), "{refusal}");
        bind(&socket).unwrap_err();
    }
}
