//! cgroup v2 has no files for devices. It asks a BPF program at each open.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

// From <linux/bpf.h>.
const PROG_LOAD: u32 = 5;
const PROG_ATTACH: u32 = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const CGROUP_DEVICE: u32 = 6;
const ALLOW_MULTI: u32 = 2;
const DEVCG_DEV_CHAR: u32 = 2;
const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const SET: u8 = 0xb7;
const SKIP_IF_EQUAL: u8 = 0x15;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const EXIT: u8 = 0x95;

// Registers.
const VERDICT: u8 = 0;
const REQUEST: u8 = 1;
const KIND: u8 = 2;
const MAJOR: u8 = 3;
const MINOR: u8 = 4;

#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    value: u32,
}

fn op(code: u8, register: u8, offset: i16, value: u32) -> Instruction {
    let source = if code == LOAD_WORD { REQUEST } else { 0 };
    let little = cfg!(target_endian = "little");
    let registers = if little { source << 4 | register } else { register << 4 | source };
    Instruction { code, registers, offset, value }
}

/// Allows everything but these character devices.
fn program(closed: &[(u32, u32)]) -> Vec<Instruction> {
    let mut program = vec![
        op(LOAD_WORD, KIND, 0, 0),
        op(AND, KIND, 0, 0xffff),
        op(LOAD_WORD, MAJOR, 4, 0),
        op(LOAD_WORD, MINOR, 8, 0),
        op(SET, VERDICT, 0, 1),
        op(SKIP_IF_EQUAL, KIND, 1, DEVCG_DEV_CHAR),
        op(EXIT, 0, 0, 0),
    ];
    for &(major, minor) in closed {
        program.extend([
            op(SKIP_UNLESS_EQUAL, MAJOR, 3, major),
            op(SKIP_UNLESS_EQUAL, MINOR, 2, minor),
            op(SET, VERDICT, 0, 0),
            op(EXIT, 0, 0, 0),
        ]);
    }
    program.push(op(EXIT, 0, 0, 0));
    program
}

/// The filter lasts as long as the cgroup, and those of its ancestors still apply.
pub(super) fn attach(cgroup: &Path, closed: &[(u32, u32)]) -> io::Result<()> {
    #[repr(C)]
    struct Load {
        kind: u32,
        length: u32,
        program: u64,
        licence: u64,
    }
    let (cgroup, program) = (File::open(cgroup)?, program(closed));
    let load = Load {
        kind: PROG_TYPE_CGROUP_DEVICE,
        length: program.len() as u32,
        program: program.as_ptr() as u64,
        licence: c"Apache-2.0".as_ptr() as u64,
    };
    // SAFETY: the addresses in the request outlive the call, and it gives a new descriptor.
    let loaded = unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &load)?) };
    let attach = [cgroup.as_raw_fd() as u32, loaded.as_raw_fd() as u32, CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: this request holds no address.
    unsafe { bpf(PROG_ATTACH, &attach) }.map(drop)
}

/// # Safety
/// `request` must be the start of the command's `bpf_attr`. The kernel takes the rest as zero.
unsafe fn bpf<T>(command: u32, request: &T) -> io::Result<i32> {
    // SAFETY: the caller vouches for the request.
    match unsafe { libc::syscall(libc::SYS_bpf, command, &raw const *request, size_of::<T>()) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}
