//! What a cloud says about the inside of a machine, and what it learns once that has booted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;

/// What stands behind a simulation's machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machines {
    /// Addresses with no process.
    None,
    /// An sshd and a home folder each. They run as the current user on a port other than 22, and
    /// share the rest of this computer's files and ports.
    Loopback,
    /// Each has its own processes, network, firewall and copy-on-write disk. Needs root.
    Firewalled,
    /// Each is an emulated computer with its own kernel, systemd, cloud-init, sudo and Docker, which
    /// boots from the user data of an AWS instance. It is reached on port 22 only, and has no way
    /// out. Needs root, and the image that `scripts/build_test_vm.sh` builds.
    Virtual,
}

#[derive(Clone, Debug)]
pub struct Guest {
    /// The only name that may log in. See [`Access::login`].
    pub login: String,
    pub authorized_keys: Vec<String>,
    /// Variables for commands run over ssh.
    pub env: Vec<(String, String)>,
    /// Paths and contents, written at each boot. A relative path is under the home folder. An absolute one
    /// needs [`Machines::Firewalled`]. A file that starts with `#!` is executable.
    pub files: Vec<(String, String)>,
    /// Mounted at each boot. A machine with processes needs [`Machines::Firewalled`] for them.
    pub folders: Vec<super::FolderMount>,
    /// See [`crate::World::attach_disk`].
    pub disks: Vec<super::BlockDisk>,
    /// With any, it has a stand-in for `nvidia-smi` that lists so many.
    pub nvidia_gpus: u64,
    /// With none, it gets another at each boot.
    pub public_address: Option<Ipv4Addr>,
    pub firewall: Firewall,
    /// Ports to be reached under other numbers, which change at each boot.
    pub published: Vec<u16>,
    /// Otherwise its sshd has only curve25519, with which a login takes a fraction of the time.
    pub has_default_key_exchange: bool,
    /// The host key is on the disk, so it is then new at each boot too.
    pub stop_erases_disk: bool,
    /// Runs in place of sshd, with [`Machines::Firewalled`] only: elsewhere it could alter this computer.
    pub init: Option<Init>,
}

impl Default for Guest {
    fn default() -> Self {
        Self {
            login: "root".into(),
            authorized_keys: Vec::new(),
            env: Vec::new(),
            files: Vec::new(),
            folders: Vec::new(),
            disks: Vec::new(),
            nvidia_gpus: 0,
            public_address: None,
            firewall: Firewall {
                open: vec![22..=22],
                trusts_private: true,
                ..Firewall::default()
            },
            published: Vec::new(),
            has_default_key_exchange: false,
            stop_erases_disk: false,
            init: None,
        }
    }
}

/// A container's first process.
#[derive(Clone, Debug)]
pub struct Init {
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// Enforced with [`Machines::Firewalled`] and [`Machines::Virtual`] only.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Firewall {
    /// TCP ports that anybody can reach.
    pub open: Vec<RangeInclusive<u16>>,
    /// Whether the simulation's other machines reach every port of the private address.
    pub trusts_private: bool,
    /// If not, those that do, by their private addresses.
    pub peers: BTreeSet<Ipv4Addr>,
}

impl Firewall {
    /// Lets a network that is one address, such as `10.0.0.5/32`, reach every port. Ignores any other.
    pub fn admit(&mut self, network: &serde_json::Value) {
        let address = network.as_str().and_then(|text| text.strip_suffix("/32"));
        self.peers
            .extend(address.and_then(|text| text.parse::<Ipv4Addr>().ok()));
    }

    pub fn trusts(&self, private_address: Ipv4Addr) -> bool {
        self.trusts_private || self.peers.contains(&private_address)
    }
}

/// How a running machine is reached.
#[derive(Clone, Debug)]
pub struct Access {
    pub address: Ipv4Addr,
    /// 22, except with [`Machines::Loopback`].
    pub ssh_port: u16,
    /// The guest's, except with [`Machines::Loopback`], where it is the current user.
    pub login: String,
    /// Where each of [`Guest::published`] is reached.
    pub published: BTreeMap<u16, SocketAddrV4>,
}
