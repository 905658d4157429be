//! MIG instances, through the raw bindings: nvml-wrapper cannot list, create or destroy them.

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::mem::zeroed;
use std::ptr::null_mut;

use godwit_events::units::ByteSize;
use godwit_events::{Mig, MigProfile, MigSlice};
use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::*;

use crate::devices::driver::{Instance, Layout};

type Result<T> = std::result::Result<T, NvmlError>;

/// More than any card has of placements or instances of one profile.
const ROOM: usize = 64;

macro_rules! call {
    ($device:expr, $function:ident($($argument:expr),*)) => {
        nvml_sym($device.nvml().lib().$function.as_ref())
            .and_then(|function| nvml_try(function($($argument),*)))
    };
}

struct Profile {
    /// What every later call takes, and not the number by which the profile was asked for.
    id: c_uint,
    compute_units: c_uint,
    described: MigProfile,
}

struct GpuInstance {
    handle: nvmlGpuInstance_t,
    id: c_uint,
    slice: MigSlice,
}

pub(super) fn layout(device: &Device) -> Result<Layout> {
    let listed = profiles(device).and_then(|all| Ok((gpu_instances(device, &all)?, all)));
    let (instances, profiles) = match listed {
        Err(NvmlError::NoPermission) => return layout_without_privilege(device),
        listed => listed?,
    };
    let devices = mig_devices(device)?;
    let instance = |GpuInstance { id, slice, .. }| {
        let devices = devices.get(&id).into_iter().flatten().map(Device::uuid);
        Ok(Instance { slice, devices: devices.collect::<Result<_>>()? })
    };
    let instances: Vec<_> = instances.into_iter().map(instance).collect::<Result<_>>()?;
    let offered = |Profile { mut described, .. }| {
        // Variants such as `+me` have further rules, so they are only used where they exist.
        if !described.name.ends_with("gb") {
            instances.iter().find(|instance| instance.slice.profile == described.name)?;
            described.starts.clear();
        }
        Some(described)
    };
    Ok(Layout { profiles: profiles.into_iter().filter_map(offered).collect(), instances })
}

/// Without root the driver tells of each slice but not of its place. Nothing can be cut beside
/// them either, so any places that do not overlap will do.
fn layout_without_privilege(device: &Device) -> Result<Layout> {
    let total = device.memory_info()?.total;
    let mut layout = Layout { profiles: Vec::new(), instances: Vec::new() };
    let mut start = 0;
    for devices in mig_devices(device)?.into_values() {
        let (name, memory) = (devices[0].name()?, ByteSize(devices[0].memory_info()?.total));
        // As in `NVIDIA A100-SXM4-40GB MIG 1c.3g.20gb`.
        let name = name.rsplit(' ').next().unwrap_or_default();
        let name = name.split_once("c.").map_or(name, |(_, rest)| rest).to_owned();
        let size = ((memory.0 * u64::from(Mig::SLOTS) + total / 2) / total.max(1)).max(1) as u8;
        if start + size > Mig::SLOTS {
            continue;
        }
        let slice = MigSlice { profile: name.clone(), start, size };
        let devices = devices.iter().map(Device::uuid).collect::<Result<_>>()?;
        layout.instances.push(Instance { slice, devices });
        if layout.profiles.iter().all(|profile| profile.name != name) {
            layout.profiles.push(MigProfile { name, memory, size, starts: Vec::new() });
        }
        start += size;
    }
    Ok(layout)
}

pub(super) fn cut(device: &Device, slice: &MigSlice) -> Result<()> {
    let profile = profiles(device)?.into_iter().find(|p| p.described.name == slice.profile);
    let profile = profile.ok_or(NvmlError::InvalidArg)?;
    let place = nvmlGpuInstancePlacement_t { start: slice.start.into(), size: slice.size.into() };
    let (mut instance, mut compute) = (null_mut(), null_mut());
    // SAFETY: the handles are the driver's own, and each pointer is to a live value of its type.
    unsafe {
        let card = device.handle();
        call!(
            device,
            nvmlDeviceCreateGpuInstanceWithPlacement(card, profile.id, &place, &mut instance)
        )?;
        let all = compute_profiles(device, instance)?;
        let whole = all.iter().find(|inner| inner.sliceCount == profile.compute_units);
        let id = whole.ok_or(NvmlError::NotSupported)?.id;
        call!(device, nvmlGpuInstanceCreateComputeInstance(instance, id, &mut compute))
    }
}

/// The driver refuses to destroy a compute instance on which a process runs.
pub(super) fn destroy(device: &Device, slice: &MigSlice) -> Result<()> {
    let Some(GpuInstance { handle, .. }) = find(device, slice)? else { return Ok(()) };
    for inner in compute_profiles(device, handle)? {
        let (mut found, mut count) = ([null_mut(); ROOM], 0);
        // SAFETY: there is room for every instance of a profile, and the handles are the driver's.
        unsafe {
            let into = found.as_mut_ptr();
            call!(device, nvmlGpuInstanceGetComputeInstances(handle, inner.id, into, &mut count))?;
            for compute in found.into_iter().take(count as usize) {
                call!(device, nvmlComputeInstanceDestroy(compute))?;
            }
        }
    }
    // SAFETY: the driver has just given this handle.
    unsafe { call!(device, nvmlGpuInstanceDestroy(handle)) }
}

/// The number by which the kernel knows a slice.
pub(super) fn instance_id(device: &Device, slice: &MigSlice) -> Option<c_uint> {
    Some(find(device, slice).ok()??.id)
}

fn find(device: &Device, slice: &MigSlice) -> Result<Option<GpuInstance>> {
    let instances = gpu_instances(device, &profiles(device)?)?;
    Ok(instances.into_iter().find(|instance| instance.slice == *slice))
}

/// Whether the driver had an answer. It has none for a profile that the card lacks.
fn exists(asked: Result<()>) -> Result<bool> {
    match asked {
        Err(NvmlError::NotSupported | NvmlError::InvalidArg | NvmlError::NotFound) => Ok(false),
        other => other.map(|()| true),
    }
}

fn profiles(device: &Device) -> Result<Vec<Profile>> {
    let mut profiles = Vec::new();
    for kind in 0..NVML_GPU_INSTANCE_PROFILE_COUNT {
        let mut places = [nvmlGpuInstancePlacement_t { start: 0, size: 0 }; ROOM];
        let mut count = ROOM as c_uint;
        // SAFETY: the struct holds only integers, and its version names its size. There is room
        // for every placement.
        let info = unsafe {
            let mut info: nvmlGpuInstanceProfileInfo_v2_t = zeroed();
            info.version = size_of_val(&info) as c_uint | 2 << 24;
            let (card, into) = (device.handle(), places.as_mut_ptr());
            if !exists(call!(device, nvmlDeviceGetGpuInstanceProfileInfoV(card, kind, &mut info)))?
            {
                continue;
            }
            call!(
                device,
                nvmlDeviceGetGpuInstancePossiblePlacements_v2(card, info.id, into, &mut count)
            )?;
            info
        };
        let on_card = |place: &&nvmlGpuInstancePlacement_t| {
            place.size > 0 && place.start.saturating_add(place.size) <= Mig::SLOTS.into()
        };
        let places: Vec<_> = places.iter().take(count as usize).filter(on_card).collect();
        let Some(size) = places.first().map(|place| place.size as u8) else { continue };
        let name =
            info.name.iter().take_while(|c| **c != 0).map(|c| char::from(c.to_ne_bytes()[0]));
        let described = MigProfile {
            name: name.collect::<String>().trim_start_matches("MIG ").into(),
            memory: ByteSize(info.memorySizeMB << 20),
            size,
            starts: places.iter().map(|place| place.start as u8).collect(),
        };
        profiles.push(Profile { id: info.id, compute_units: info.sliceCount, described });
    }
    profiles.sort_by_key(|profile| (profile.compute_units, profile.described.size));
    Ok(profiles)
}

fn gpu_instances(device: &Device, profiles: &[Profile]) -> Result<Vec<GpuInstance>> {
    let mut instances = Vec::new();
    for Profile { id, described, .. } in profiles {
        let (mut found, mut count) = ([null_mut(); ROOM], 0);
        // SAFETY: there is room for every instance of a profile.
        exists(unsafe {
            let into = found.as_mut_ptr();
            call!(device, nvmlDeviceGetGpuInstances(device.handle(), *id, into, &mut count))
        })?;
        for handle in found.into_iter().take(count as usize) {
            // SAFETY: the struct holds integers and a pointer, and the handle is the driver's.
            let info = unsafe {
                let mut info: nvmlGpuInstanceInfo_t = zeroed();
                call!(device, nvmlGpuInstanceGetInfo(handle, &mut info))?;
                info
            };
            let (start, size) = (info.placement.start as u8, info.placement.size as u8);
            let slice = MigSlice { profile: described.name.clone(), start, size };
            if described.starts.contains(&start) {
                instances.push(GpuInstance { handle, id: info.id, slice });
            }
        }
    }
    Ok(instances)
}

fn compute_profiles(
    device: &Device,
    instance: nvmlGpuInstance_t,
) -> Result<Vec<nvmlComputeInstanceProfileInfo_t>> {
    const ENGINES: c_uint = NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED;
    let mut profiles = Vec::new();
    for kind in 0..NVML_COMPUTE_INSTANCE_PROFILE_COUNT {
        // SAFETY: the struct holds only integers, and the handle is the driver's.
        unsafe {
            let mut info = zeroed();
            let asked = call!(
                device,
                nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, kind, ENGINES, &mut info)
            );
            profiles.extend(exists(asked)?.then_some(info));
        }
    }
    Ok(profiles)
}

/// The compute instances as CUDA sees them, by the id of their GPU instance.
pub(super) fn mig_devices<'a>(device: &Device<'a>) -> Result<BTreeMap<c_uint, Vec<Device<'a>>>> {
    let mut devices = BTreeMap::<_, Vec<_>>::new();
    for index in 0..device.mig_device_count()? {
        let inner = match device.mig_device_by_index(index) {
            Err(NvmlError::NotFound | NvmlError::NotSupported) => continue,
            inner => inner?,
        };
        let mut id = 0;
        // SAFETY: the driver has just given this handle.
        unsafe { call!(device, nvmlDeviceGetGpuInstanceId(inner.handle(), &mut id))? };
        devices.entry(id).or_default().push(inner);
    }
    Ok(devices)
}
