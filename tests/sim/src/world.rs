//! What is the same in every cloud: machines that live by the clock, side resources, capacity and lag.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use crate::rig::Rig;
use crate::{
    Account, Clock, Firewall, GuestProcess, Machine, Machines, PowerOff, SideResource, State,
};

#[derive(Clone, Copy, Debug)]
pub struct Delays {
    pub boot_ms: u64,
    pub stop_ms: u64,
    pub terminate_ms: u64,
    /// How long something new stays out of lists.
    pub listing_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    pub kind: &'static str,
    pub id: String,
    pub is_machine: bool,
    /// A machine that is starting or running.
    pub bills: bool,
    pub stranger: bool,
}

/// Methods that take an id panic if there is no such thing, so look it up first.
pub struct World {
    pub clock: Clock,
    pub delays: Delays,
    /// Added to [`crate::Guest::files`] of each new machine.
    pub image_files: Vec<(String, String)>,
    /// Sets [`crate::Guest::has_default_key_exchange`] of each new machine.
    pub has_default_key_exchange: bool,
    /// Each machine's metadata service says that it is about to be taken back.
    pub gives_spot_notice: bool,
    machines: Vec<Machine>,
    side_resources: Vec<SideResource>,
    /// The last switch that covers a place decides.
    capacity: Vec<(Option<String>, bool)>,
    ids_given: u64,
    changes: u64,
    peak_machines: usize,
    stranger_touched: bool,
    pub(crate) rig: Rig,
}

impl World {
    pub(crate) fn new(clock: Clock, rig: Rig) -> Self {
        Self {
            clock,
            delays: Delays {
                boot_ms: 30,
                stop_ms: 10,
                terminate_ms: 10,
                listing_ms: 0,
            },
            image_files: Vec::new(),
            has_default_key_exchange: false,
            gives_spot_notice: false,
            machines: Vec::new(),
            side_resources: Vec::new(),
            capacity: Vec::new(),
            ids_given: 0,
            changes: 0,
            peak_machines: 0,
            stranger_touched: false,
            rig,
        }
    }

    pub fn now_ms(&self) -> u64 {
        self.clock.now_ms()
    }

    pub fn machine_kind(&self) -> Machines {
        self.rig.kind
    }

    /// Hexadecimal digits that look random, but are the same in every run.
    pub fn new_id(&mut self, digits: usize) -> String {
        self.ids_given += 1;
        let mut random = fastrand::Rng::with_seed(self.ids_given);
        (0..digits).map(|_| random.digit(16)).collect()
    }

    /// For [`crate::Guest::public_address`].
    pub fn reserve_address(&mut self) -> Ipv4Addr {
        self.rig.new_public_address()
    }

    pub fn set_capacity(&mut self, place: Option<&str>, available: bool) {
        self.capacity.push((place.map(str::to_owned), available));
    }

    pub fn has_capacity(&self, region: &str, zone: Option<&str>) -> bool {
        let covers = |place: &Option<String>| {
            place
                .as_deref()
                .is_none_or(|name| name == region || Some(name) == zone)
        };
        self.capacity
            .iter()
            .rfind(|(place, _)| covers(place))
            .is_none_or(|&(_, available)| available)
    }

    /// Whether something made at that time shows in lists yet.
    pub fn is_listed(&self, created_ms: u64) -> bool {
        self.now_ms() >= created_ms + self.delays.listing_ms
    }

    /// Every machine that there has been, oldest first.
    pub fn machines(&self) -> &[Machine] {
        &self.machines
    }

    /// Includes terminated ones.
    pub fn listed_machines(&self, account: Account) -> impl Iterator<Item = &Machine> {
        self.machines
            .iter()
            .filter(move |machine| machine.account == account && self.is_listed(machine.created_ms))
    }

    /// Finds terminated and unlisted ones too.
    pub fn machine(&self, account: Account, id: &str) -> Option<&Machine> {
        self.machines
            .iter()
            .find(|machine| machine.account == account && machine.id == id)
    }

    /// Counts as a change.
    pub fn edit_machine(&mut self, id: &str) -> &mut Machine {
        let machine = self
            .machines
            .iter_mut()
            .find(|machine| machine.id == id)
            .expect("a machine with this id");
        self.changes += 1;
        self.stranger_touched |= machine.stranger;
        machine
    }

    /// Does not look at capacity, since each cloud reports the lack of it in its own way.
    pub fn create(&mut self, mut machine: Machine) -> &Machine {
        machine.created_ms = if machine.stranger { 0 } else { self.now_ms() };
        machine.state_since_ms = machine.created_ms;
        machine.guest.files.extend(self.image_files.clone());
        machine.guest.has_default_key_exchange = self.has_default_key_exchange;
        machine.private_address = self.rig.new_private_address();
        self.changes += 1;
        self.machines.push(machine);
        let existing = self
            .machines
            .iter()
            .filter(|machine| machine.exists() && !machine.stranger)
            .count();
        self.peak_machines = self.peak_machines.max(existing);
        &self.machines[self.machines.len() - 1]
    }

    /// Whether the machine was in a state to be stopped.
    pub fn stop(&mut self, id: &str) -> bool {
        self.shift(id, &[State::Starting, State::Running], State::Stopping)
    }

    /// Whether the machine was in a state to be started. Does not look at capacity.
    pub fn start(&mut self, id: &str) -> bool {
        self.shift(id, &[State::Stopped, State::Failed], State::Starting)
    }

    /// Whether the machine was in a state to be terminated.
    pub fn terminate(&mut self, id: &str) -> bool {
        let alive = [
            State::Starting,
            State::Running,
            State::Stopping,
            State::Stopped,
            State::Failed,
        ];
        self.shift(id, &alive, State::Terminating)
    }

    fn shift(&mut self, id: &str, from: &[State], to: State) -> bool {
        let machine = self
            .machines
            .iter()
            .find(|machine| machine.id == id)
            .expect("a machine with this id");
        let allowed = from.contains(&machine.state);
        if allowed {
            let now = self.now_ms();
            let machine = self.edit_machine(id);
            (machine.state, machine.state_since_ms, machine.access) = (to, now, None);
            let erase = to == State::Terminating || machine.guest.stop_erases_disk;
            self.rig.halt(id, erase);
        }
        allowed
    }

    /// Takes effect at once on a running machine. It is no change in itself, being the effect of one.
    pub fn set_firewall(&mut self, id: &str, firewall: Firewall) {
        let machine = self
            .machines
            .iter_mut()
            .find(|machine| machine.id == id)
            .expect("a machine with this id");
        if machine.guest.firewall != firewall {
            self.rig.set_firewall(id, &firewall);
            machine.guest.firewall = firewall;
        }
    }

    /// Gives each machine that exists the firewall that `decide` finds for it.
    pub fn set_firewalls(&mut self, decide: impl Fn(&Self, &Machine) -> Firewall) {
        let existing = self.machines.iter().filter(|it| it.exists());
        let decided = existing.map(|machine| (machine.id.clone(), decide(self, machine)));
        for (id, firewall) in Vec::from_iter(decided) {
            self.set_firewall(&id, firewall);
        }
    }

    /// The private addresses of the account's machines that exist and are chosen, for [`Firewall::peers`].
    pub fn addresses_of(
        &self,
        account: Account,
        is_chosen: impl Fn(&Machine) -> bool,
    ) -> Vec<Ipv4Addr> {
        let own = self
            .machines
            .iter()
            .filter(|it| it.account == account && it.exists());
        own.filter(|it| is_chosen(it))
            .map(|it| it.private_address)
            .collect()
    }

    /// The folder that a machine with processes has as its home.
    pub fn home_of(&self, id: &str) -> PathBuf {
        self.rig.disk(id).join("home")
    }

    /// What a machine's sshd, [`crate::Init`] or serial port has printed since it was switched on.
    pub fn console_of(&self, id: &str) -> String {
        self.rig.console(id)
    }

    /// Firewalled machines that boot from now on keep their files in memory, and can be filled.
    pub fn use_small_disks(&mut self) {
        assert_eq!(self.rig.kind, Machines::Firewalled);
        self.rig.has_small_disks = true;
    }

    /// Firewalled machines that boot from now on can read this file or folder, at the same path.
    pub fn lend(&mut self, path: impl Into<PathBuf>) {
        self.rig.lent.push(path.into());
    }

    /// Leaves no room on a machine's disk, other than what the machine frees by deleting its own
    /// files. See [`World::use_small_disks`].
    pub fn fill_disk(&mut self, id: &str) {
        self.rig.fill_disk(id);
    }

    /// Cuts a running machine's power and boots it at the same address. The cloud notices nothing.
    pub fn restart(&mut self, id: &str) {
        self.rig.halt(id, false);
        self.boot_again(id);
    }

    /// [`World::restart`], on a new disk and so with a new host key.
    pub fn erase_disk(&mut self, id: &str) {
        self.rig.halt(id, true);
        self.boot_again(id);
    }

    fn boot_again(&mut self, id: &str) {
        let machine = self
            .machines
            .iter_mut()
            .find(|machine| machine.id == id)
            .expect("a machine with this id");
        let address = machine.access.as_ref().expect("a running machine").address;
        machine.access = Some(self.rig.boot_at(machine, address));
    }

    /// All that runs on a machine that is an sshd, parents first.
    pub fn processes_of(&self, id: &str) -> Vec<GuestProcess> {
        self.rig.processes(id)
    }

    pub fn add(&mut self, resource: SideResource) -> &SideResource {
        self.changes += 1;
        let created_ms = if resource.stranger { 0 } else { self.now_ms() };
        self.side_resources.push_mut(SideResource {
            created_ms,
            ..resource
        })
    }

    /// Includes those that are not listed yet; see [`World::is_listed`].
    pub fn side_resources(
        &self,
        account: Account,
        kind: &str,
    ) -> impl Iterator<Item = &SideResource> {
        self.side_resources
            .iter()
            .filter(move |resource| resource.account == account && resource.kind == kind)
    }

    pub fn side_resource(&self, account: Account, kind: &str, id: &str) -> Option<&SideResource> {
        self.side_resources(account, kind)
            .find(|resource| resource.id == id)
    }

    /// Counts as a change.
    pub fn edit_side_resource(
        &mut self,
        account: Account,
        kind: &str,
        id: &str,
    ) -> &mut SideResource {
        let position = self.touch_side_resource(account, kind, id);
        &mut self.side_resources[position]
    }

    pub fn remove(&mut self, account: Account, kind: &str, id: &str) -> SideResource {
        let position = self.touch_side_resource(account, kind, id);
        self.side_resources.remove(position)
    }

    fn touch_side_resource(&mut self, account: Account, kind: &str, id: &str) -> usize {
        let is_it = |resource: &SideResource| {
            resource.account == account && resource.kind == kind && resource.id == id
        };
        let position = self
            .side_resources
            .iter()
            .position(is_it)
            .expect("a side resource with this id");
        self.changes += 1;
        self.stranger_touched |= self.side_resources[position].stranger;
        position
    }

    pub(crate) fn changes(&self) -> u64 {
        self.changes
    }

    pub fn holdings(&self) -> Vec<Holding> {
        let machines = self
            .machines
            .iter()
            .filter(|machine| machine.exists())
            .map(|machine| Holding {
                kind: "machine",
                id: machine.id.clone(),
                is_machine: true,
                bills: matches!(machine.state, State::Starting | State::Running),
                stranger: machine.stranger,
            });
        let others = self.side_resources.iter().map(|resource| Holding {
            kind: resource.kind,
            id: resource.id.clone(),
            is_machine: false,
            bills: false,
            stranger: resource.stranger,
        });
        machines.chain(others).collect()
    }

    /// The most machines that existed at once, apart from strangers'.
    pub fn peak_machines(&self) -> usize {
        self.peak_machines
    }

    /// False once anything of a stranger's has been edited, stopped or removed.
    pub fn strangers_untouched(&self) -> bool {
        !self.stranger_touched
    }

    /// Carries out whatever is due by now.
    pub(crate) fn catch_up(&mut self) {
        for id in self.rig.powered_off() {
            match self.edit_machine(&id).power_off {
                PowerOff::Stops => _ = self.stop(&id),
                PowerOff::Terminates => _ = self.terminate(&id),
                PowerOff::KeepsBilling => self.rig.halt(&id, false),
            }
        }
        let now = self.now_ms();
        for machine in &mut self.machines {
            let (delay, next) = match machine.state {
                State::Starting if machine.fails_to_boot => (self.delays.boot_ms, State::Failed),
                State::Starting => (self.delays.boot_ms, State::Running),
                State::Stopping => (self.delays.stop_ms, State::Stopped),
                State::Terminating => (self.delays.terminate_ms, State::Terminated),
                _ => continue,
            };
            let due = machine.state_since_ms.saturating_add(delay);
            if now >= due {
                (machine.state, machine.state_since_ms) = (next, due);
                machine.access = (next == State::Running).then(|| self.rig.boot(machine));
            }
        }
    }
}
