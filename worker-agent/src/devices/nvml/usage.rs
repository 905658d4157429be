//! What each member uses, from the driver's list of the processes on a device.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use godwit_events::units::ByteSize;
use nvml_wrapper::Device;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;

use super::{NvmlDriver, mig};
use crate::devices::driver::Usage;
use crate::devices::hold::Hold;
use crate::folder::Folder;
use crate::supervisor::processes::Process;
use crate::supervisor::protocol::Fate;

/// The driver takes a sample several times a second.
const SAMPLE_SPAN: Duration = Duration::from_secs(2);
/// Ends a walk up the process tree that reused ids have turned into a loop.
const MAX_DEPTH: usize = 1024;

/// One look at a card or a slice.
struct Reading {
    busy_percent: Option<u32>,
    clients: Vec<Client>,
}

struct Client {
    /// The process, its parent, and so on.
    lineage: Vec<i32>,
    memory: u64,
    busy_percent: Option<u32>,
    /// It works only for its clients, and so is nobody's neighbour.
    is_mps_server: bool,
}

pub(super) fn measure(driver: &NvmlDriver, holders: &[(Folder, Hold)]) -> Vec<Option<Usage>> {
    let mut readings = HashMap::new();
    for (_, hold) in holders {
        for uuid in &hold.devices {
            readings.entry(uuid).or_insert_with(|| read_held(driver, hold, uuid));
        }
    }
    let usage = |(folder, hold): &(Folder, Hold)| {
        let own = hold.devices.iter().map(|uuid| readings[uuid].as_ref());
        let own: Vec<_> = own.collect::<Option<_>>()?;
        match hold.limit {
            None => Some(all_of(&own)),
            // The supervisor adopts orphans, so every process of the job descends from it.
            Some(_) => Some(part_of(own.first()?, Fate::read(&folder.fate()).ancestor?.pid)),
        }
    };
    holders.iter().map(usage).collect()
}

fn all_of(devices: &[&Reading]) -> Usage {
    let memory = |device: &&Reading| device.clients.iter().map(|client| client.memory).sum();
    let busy: Option<u32> = devices.iter().map(|device| device.busy_percent).sum();
    Usage {
        memory: ByteSize(devices.iter().map(memory).max().unwrap_or(0)),
        busy_percent: busy.and_then(|sum| sum.checked_div(devices.len() as u32)).map(percent),
    }
}

fn part_of(card: &Reading, supervisor: i32) -> Usage {
    let is_own = |client: &Client| client.lineage.contains(&supervisor);
    let own = || card.clients.iter().filter(|client| is_own(client));
    let busy: Option<u32> = own().map(|client| client.busy_percent).sum();
    let is_alone = card.clients.iter().all(|client| client.is_mps_server || is_own(client));
    let by_card = card.busy_percent.filter(|busy| *busy == 0 || is_alone);
    Usage {
        memory: ByteSize(own().map(|client| client.memory).sum()),
        busy_percent: busy.or(by_card).map(percent),
    }
}

fn percent(busy: u32) -> u8 {
    busy.min(100) as u8
}

fn read_held(driver: &NvmlDriver, hold: &Hold, uuid: &str) -> Option<Reading> {
    if hold.slice().is_none() {
        return read(driver.device(uuid).ok()?, hold.limit.is_some()).ok();
    }
    let slices = mig::mig_devices(driver.device(hold.gpus.first()?).ok()?).ok()?;
    let own = slices.values().flatten().find(|slice| slice.uuid().is_ok_and(|id| id == uuid))?;
    read(own, false).ok()
}

fn read(device: &Device, is_shared: bool) -> Result<Reading, NvmlError> {
    let samples = if is_shared { samples(device) } else { None };
    let through_mps = device.mps_running_compute_processes().unwrap_or_default();
    let direct = device.running_compute_processes()?;
    let mut clients = HashMap::new();
    // A driver may list a client of MPS twice.
    for process in direct.iter().chain(&through_mps) {
        let sampled = samples.as_ref().map(|samples| samples.get(&process.pid).copied());
        // The work of such a client may be put down to the server, so no sample does not mean idle.
        let is_idle = through_mps.iter().all(|client| client.pid != process.pid);
        let client = Client {
            lineage: if is_shared { lineage(process.pid.cast_signed()) } else { Vec::new() },
            memory: match process.used_gpu_memory {
                UsedGpuMemory::Used(bytes) => bytes,
                UsedGpuMemory::Unavailable => 0,
            },
            busy_percent: sampled.and_then(|busy| busy.or(is_idle.then_some(0))),
            is_mps_server: !through_mps.is_empty() && is_mps_server(process.pid),
        };
        clients.insert(process.pid, client);
    }
    let busy_percent = device.utilization_rates().ok().map(|rates| rates.gpu);
    Ok(Reading { busy_percent, clients: clients.into_values().collect() })
}

/// The mean of each process that has run a kernel lately.
fn samples(device: &Device) -> Option<HashMap<u32, u32>> {
    let since = SystemTime::UNIX_EPOCH.elapsed().ok()?.saturating_sub(SAMPLE_SPAN);
    let samples = match device.process_utilization_stats(since.as_micros() as u64) {
        Err(NvmlError::NotFound) => Vec::new(),
        samples => samples.ok()?,
    };
    let mut totals = HashMap::<u32, (u32, u32)>::new();
    for sample in samples {
        let (sum, count) = totals.entry(sample.pid).or_default();
        (*sum, *count) = (*sum + sample.sm_util.min(100), *count + 1);
    }
    Some(totals.into_iter().map(|(pid, (sum, count))| (pid, sum / count)).collect())
}

/// The kernel keeps 15 bytes of a name. A job that takes this one can only skew a busy figure.
fn is_mps_server(pid: u32) -> bool {
    std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"nvidia-cuda-mps\n")
}

fn lineage(pid: i32) -> Vec<i32> {
    let parent = |pid: &i32| Some(Process::read(*pid)?.parent);
    std::iter::successors(Some(pid), parent).take(MAX_DEPTH).collect()
}
