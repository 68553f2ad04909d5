//! Runs one stage on all of its nodes at once. When one rank fails, the others are stopped.

use std::fs::File;
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use aloft_agent::protocol::{Peer, Reply, Request, Script};

use super::folder::JobFolder;
use super::outcome::{Cause, Outcome};
use super::phase::process_mark;
use super::placement::Placement;
use super::ranked_log::RankedLog;
use crate::agent_log::report;
use crate::node::Node;
use crate::peers::link::{Link, Replies, Requests};
use crate::script::mark::GRACE;

const CANCEL_POLL: Duration = Duration::from_millis(100);
/// An older stage looks less often, since a node may have hundreds of them.
const LONGEST_CANCEL_POLL: Duration = Duration::from_millis(500);
/// How long nodes get, after the grace, to end their processes and say so.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// Few, so that a script waits when it prints faster than its log can be written.
const QUEUED_EVENTS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum OnCancel {
    Stop,
    Continue,
}

enum Event {
    Output {
        rank: usize,
        bytes: Vec<u8>,
    },
    /// `last_reply` is none if the connection broke.
    Ended {
        rank: usize,
        last_reply: Option<Reply>,
    },
}

pub fn run(node: &Node, placement: &Placement<'_>, on_cancel: OnCancel) -> io::Result<Outcome> {
    let stage = placement.stage;
    let peers = placement.peers();
    let mark = process_mark(node, placement.job);

    // No rank starts until all can.
    let connect = |peer: &&Peer| {
        let (node, peer) = (node.clone(), Peer::clone(peer));
        std::thread::spawn(move || Link::connect(&node, &peer))
    };
    let connecting = Vec::from_iter(peers.iter().map(connect));
    let mut links = Vec::new();
    for (rank, thread) in connecting.into_iter().enumerate() {
        let panicked = |_| io::Error::other("connecting to a node has panicked");
        match thread.join().map_err(panicked)? {
            Ok(link) if stage.in_container => links.push(link.enter_container()?),
            Ok(link) => links.push(link),
            Err(error) => {
                let reason = format!("the node of rank {rank} cannot be reached: {error}");
                return Ok(Outcome::failed(Cause::NodeLost, reason));
            }
        }
    }

    let (sender, events) = mpsc::sync_channel(QUEUED_EVENTS);
    let mut running = Vec::new();
    let mut carriers = Vec::new();
    for (rank, mut link) in links.into_iter().enumerate() {
        let script = Script {
            name: stage.name.clone(),
            text: stage.text.clone(),
            variables: placement.variables(rank),
            tools: stage.tools.clone(),
            mark: mark.clone(),
        };
        // If this fails, so does reading the replies.
        let _ = link.requests.send(&Request::Run(script));
        running.push(link.requests);
        carriers.push(link.carrier);
        let sender = sender.clone();
        std::thread::spawn(move || forward_replies(rank, link.replies, &sender));
    }
    drop(sender);

    let folder = JobFolder::of(node, placement.job.id);
    let mut watch = Watch {
        stage: &stage.name,
        ranks: peers.len(),
        log: RankedLog::new(folder.append_to_log()?, peers.len()),
        running,
        exited: Vec::new(),
        stop: None,
        grace: GRACE,
    };
    watch.follow(&events, || {
        let is_cancelled = on_cancel == OnCancel::Stop && folder.is_cancel_requested();
        is_cancelled.then(|| folder.cancel_order().map_or(GRACE, |order| order.grace()))
    });
    let Some(stop) = watch.stop else {
        return Ok(Outcome::Succeeded);
    };
    std::thread::scope(|scope| {
        for rank in watch.exited {
            let peer = peers[rank];
            let mark = &mark;
            scope.spawn(move || {
                end_leftovers(node, peer, stage.in_container, mark).inspect_err(report)
            });
        }
    });
    Ok(stop.outcome)
}

fn forward_replies(rank: usize, mut replies: Replies, events: &SyncSender<Event>) {
    let last_reply = loop {
        match replies.receive() {
            Ok(Reply::Output(bytes)) => {
                let bytes = bytes.into_vec();
                if events.send(Event::Output { rank, bytes }).is_err() {
                    return;
                }
            }
            last_reply => break last_reply.ok(),
        }
    };
    let _ = events.send(Event::Ended { rank, last_reply });
}

/// A stage whose scripts have been started.
struct Watch<'a> {
    stage: &'a str,
    ranks: usize,
    log: RankedLog<File>,
    /// Closing one of these is what tells its node to end the script.
    running: Vec<Requests>,
    /// The ranks whose scripts exited before any was told to end.
    exited: Vec<usize>,
    stop: Option<Stop>,
    grace: Duration,
}

/// Why and since when a stage is being stopped.
struct Stop {
    outcome: Outcome,
    began: Instant,
}

impl Watch<'_> {
    /// Returns when every rank has ended, or has had its time to. `cancellation` gives the grace
    /// once there is one.
    fn follow(&mut self, events: &Receiver<Event>, cancellation: impl Fn() -> Option<Duration>) {
        let began = Instant::now();
        let mut last_cancel_check = began;
        while !self.is_overdue() {
            let pause = (began.elapsed() / 100).clamp(CANCEL_POLL, LONGEST_CANCEL_POLL);
            match events.recv_timeout(pause) {
                Ok(Event::Output { rank, bytes }) => {
                    let written = self.log.write(rank, &bytes);
                    self.stop_unless_logged(written);
                }
                Ok(Event::Ended { rank, last_reply }) => self.note_end(rank, last_reply),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if last_cancel_check.elapsed() >= CANCEL_POLL {
                last_cancel_check = Instant::now();
                if let Some(grace) = cancellation() {
                    self.cancel(grace);
                }
            }
        }
    }

    fn cancel(&mut self, grace: Duration) {
        for requests in &mut self.running {
            self.grace = grace;
            let _ = requests.send(&Request::Grace(grace.as_millis() as u64));
        }
        self.stop(Outcome::Cancelled);
    }

    fn note_end(&mut self, rank: usize, last_reply: Option<Reply>) {
        if self.stop.is_none() && matches!(last_reply, Some(Reply::Exited(_))) {
            self.exited.push(rank);
        }
        let written = self.log.finish(rank);
        match Outcome::of_rank(self.stage, rank, self.ranks, last_reply) {
            Outcome::Succeeded => {}
            failure => self.stop(failure),
        }
        self.stop_unless_logged(written);
    }

    /// The task has most likely filled the disk itself, and would fill another machine's too. So
    /// this is its failure, and not the driver's.
    fn stop_unless_logged(&mut self, written: io::Result<()>) {
        if let Err(cause) = written {
            let reason = format!("the log of `{}` cannot be written: {cause}", self.stage);
            self.stop(Outcome::failed(Cause::LogUnwritable, reason));
        }
    }

    /// Only the first reason counts. The other ranks fail because of it.
    fn stop(&mut self, outcome: Outcome) {
        self.running.clear();
        self.stop.get_or_insert_with(|| Stop {
            outcome,
            began: Instant::now(),
        });
    }

    fn is_overdue(&self) -> bool {
        let stop = self.stop.as_ref();
        stop.is_some_and(|stop| stop.began.elapsed() >= self.grace + STOP_TIMEOUT)
    }
}

/// A rank that has exited may have left a server behind for the others.
fn end_leftovers(node: &Node, peer: &Peer, in_container: bool, mark: &str) -> io::Result<()> {
    let mut link = Link::connect(node, peer)?;
    if in_container {
        link = link.enter_container()?;
    }
    let mark = mark.to_owned();
    link.requests.send(&Request::EndScript { mark })?;
    link.replies.receive()?;
    Ok(())
}
