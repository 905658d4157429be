//! Faults that cost a coordinator its disk or its place in the group.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use godwit_events::api::{AddCoordinator, RemoveCoordinator};

use crate::kernel::{random, sleep};
use crate::workload::Caller;
use crate::world::network::STRAGGLING;
use crate::world::{Machine, World};

const TRY_AGAIN: Duration = Duration::from_millis(500);

/// A group outlives the loss of a minority's data, so a run risks one member's, and only once all
/// have joined. Says whether it may be this one's.
pub(super) fn sacrifice(world: &World, machine: &Machine) -> bool {
    let group = &world.coordinators;
    let is_sound = |it: &Machine| {
        world.site.referee.has_ever_applied(it.name()) && !it.is_sacrificed.load(Relaxed)
    };
    let may = group.len() > 1 && group.iter().all(is_sound) && !machine.is_taken.load(Relaxed);
    machine.is_sacrificed.fetch_or(may, Relaxed);
    may
}

/// Flips a bit where no torn write could have: in a file that is replaced whole.
pub(super) fn damage(machine: &Machine) {
    machine.kill();
    let files = ["data/member.json", "data/raft/snapshot"].map(|it| machine.disk.root.join(it));
    let path =
        files.iter().skip(random(|rng| rng.usize(..2))).find(|it| it.exists()).unwrap_or(&files[0]);
    let mut bytes = fs::read(path).expect("a member has this file");
    // Past the format's version, which would then be taken for a newer release's.
    let at = random(|rng| rng.usize(16..bytes.len()));
    bytes[at] ^= 1;
    fs::write(path, bytes).expect("the scratch folder is writable");
}

/// Takes it out of the group while it runs, and adds its name again with an empty disk.
pub(super) fn remove_and_add(machine: &Machine) {
    let (admin, name) = (Caller::admin(machine.site), || machine.name().parse().expect("a name"));
    // It is refused if too few of the others can be reached.
    let _ = admin.call(&RemoveCoordinator { name: name() });
    machine.replace();
    // A copy of that request must not come after this one.
    sleep(STRAGGLING + TRY_AGAIN);
    while admin.call(&AddCoordinator { name: name() }).is_err() {
        sleep(TRY_AGAIN);
    }
}
