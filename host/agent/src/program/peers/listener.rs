//! Serves a session to whoever proves that they hold the cluster's secret.

use std::fs;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use aloft_agent::folder_node::ignore_absence;

use super::handshake;
use crate::agent_log::report;
use crate::node::Node;
use crate::{own_program, session};

pub const SECRET: &str = "link_secret";
/// Lets one session at a time start the listener.
const START_LOCK: &str = "link.lock";
const START_TIMEOUT: Duration = Duration::from_secs(15);
const START_POLL: Duration = Duration::from_millis(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// Each takes a thread until the caller has proved itself or timed out.
const MOST_HANDSHAKES: usize = 256;

/// Keeps the secret, and starts the listener unless it runs.
pub fn ensure(node: &Node, secret: &str) -> io::Result<()> {
    let _lock = node.lock(START_LOCK)?;
    node.write(SECRET, secret.as_bytes())?;
    if let Some(lock) = node.try_lock(file_of_this_version("lock")?)? {
        let stale_port = node.path(file_of_this_version("port")?);
        ignore_absence(fs::remove_file(stale_port))?;
        node.spawn(&own_program::path()?, &["listen", &node.id], lock)?;
    }
    let started = Instant::now();
    while port(node).is_none() {
        if started.elapsed() > START_TIMEOUT {
            return Err(io::Error::other(
                "it cannot listen for the other nodes; see agent.log under ~/.aloft",
            ));
        }
        std::thread::sleep(START_POLL);
    }
    Ok(())
}

pub fn port(node: &Node) -> Option<u16> {
    node.load(file_of_this_version("port").ok()?).ok()
}

/// Each version of the agent has a listener of its own, since only it speaks its protocol.
fn file_of_this_version(extension: &str) -> io::Result<String> {
    Ok(format!("{}.{extension}", own_program::name()?))
}

pub fn listen(node: &Node) -> io::Result<()> {
    let listener = TcpListener::bind("[::]:0").or_else(|_| TcpListener::bind("0.0.0.0:0"))?;
    let port = listener.local_addr()?.port();
    node.save(file_of_this_version("port")?, &port)?;
    let handshakes = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        loop {
            let Ok((stream, _)) = listener.accept() else {
                std::thread::sleep(ACCEPT_RETRY);
                continue;
            };
            if handshakes.load(Ordering::Relaxed) >= MOST_HANDSHAKES {
                continue;
            }
            handshakes.fetch_add(1, Ordering::Relaxed);
            scope.spawn(move || {
                let is_admitted = admit(node, &stream).is_ok();
                handshakes.fetch_sub(1, Ordering::Relaxed);
                if is_admitted && let Err(error) = serve(node, stream) {
                    report(&error);
                }
            });
        }
    })
}

fn admit(node: &Node, stream: &TcpStream) -> io::Result<()> {
    handshake::as_listener(stream, &fs::read(node.path(SECRET))?)
}

fn serve(node: &Node, stream: TcpStream) -> io::Result<()> {
    session::start_on(node, stream.into())?.wait().map(drop)
}
