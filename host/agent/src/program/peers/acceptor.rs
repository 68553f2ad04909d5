//! The worker's end of a tunnel. It starts a session for each connection that sshd passes on.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use aloft_agent::frame;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::sockets;
use crate::node::Node;
use crate::session;

/// As long as the user's own connection to the head is kept.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const REAP_INTERVAL: Timespec = Timespec {
    tv_sec: 10,
    tv_nsec: 0,
};

enum Event {
    Connection,
    HangUp,
    Nothing,
}

/// Until the head hangs up, or has had no session here for a while. Its ssh ends when this does.
pub fn accept(node: &Node, socket: &Path) -> io::Result<()> {
    let listener = sockets::bind(socket)?;
    writeln!(io::stdout(), "\n{}", frame::GREETING)?;
    let mut sessions: Vec<Child> = Vec::new();
    let mut last_busy = Instant::now();
    while last_busy.elapsed() < IDLE_TIMEOUT {
        match next_event(&listener) {
            Event::Connection => {
                let connection = OwnedFd::from(listener.accept()?.0);
                sessions.push(session::start_on(node, connection)?);
            }
            Event::HangUp => break,
            Event::Nothing => {}
        }
        if !sessions.is_empty() {
            last_busy = Instant::now();
        }
        sessions.retain_mut(|session| matches!(session.try_wait(), Ok(None)));
    }
    Ok(())
}

fn next_event(listener: &UnixListener) -> Event {
    let to_head = io::stdout();
    let mut streams = [
        PollFd::new(listener, PollFlags::IN),
        PollFd::new(&to_head, PollFlags::empty()),
    ];
    // A signal that cuts the wait short is no error.
    let _ = poll(&mut streams, Some(&REAP_INTERVAL));
    match streams.map(|stream| !stream.revents().is_empty()) {
        [_, true] => Event::HangUp,
        [true, _] => Event::Connection,
        _ => Event::Nothing,
    }
}
