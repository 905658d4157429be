//! The libc functions that this binary defines for itself, and so for std and every library.
//!
//! A thread outside the simulation gets libc's own. Each function has libc's safety contract. Two
//! are variadic there; on x86-64 and AArch64 Linux such arguments are passed like any others.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::Duration;

use libc::{clockid_t, epoll_event, pthread_attr_t, pthread_t, timespec};

use super::gate::Gate;
use super::scheduler::{enter, is_simulated, with};
use super::{EPOCH, Pid, Signal, elapsed, host, random, sleep, wait, wake};
use crate::world::disk;

/// What the monotonic clock shows when a run begins.
const UPTIME: Duration = Duration::from_secs(86_400);
const BOOT_ID: &CStr = c"/proc/sys/kernel/random/boot_id";

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

/// Defines each function for simulated threads. In its body, `$real` is libc's.
macro_rules! define {
    ($real:ident; $(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            type Real = unsafe extern "C" fn($($type),*) -> $result;
            static REAL: OnceLock<Real> = OnceLock::new();
            // SAFETY: libc's function of this name has this signature, and the caller has kept
            // its contract, which is all that the bodies rely on.
            unsafe {
                let $real = *REAL.get_or_init(|| {
                    let name = concat!(stringify!($name), "\0").as_ptr().cast();
                    std::mem::transmute::<*mut c_void, Real>(libc::dlsym(libc::RTLD_NEXT, name))
                });
                if is_simulated() { $body } else { $real($($arg),*) }
            }
        }
    )*};
}

define! {
    real;

    fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
        let now = read_clock(clock);
        *time = timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() };
        0
    }

    fn nanosleep(span: *const timespec, left: *mut timespec) -> c_int {
        clock_nanosleep(libc::CLOCK_MONOTONIC, 0, span, left)
    }

    fn clock_nanosleep(clock: clockid_t, flags: c_int, to: *const timespec, left: *mut timespec)
        -> c_int {
        let is_absolute = flags & libc::TIMER_ABSTIME != 0;
        let from = if is_absolute { read_clock(clock) } else { Duration::ZERO };
        sleep(duration(&*to).saturating_sub(from));
        0
    }

    // No thread is stopped halfway through anything, so a spin has nothing to wait for.
    fn sched_yield() -> c_int {
        0
    }

    fn getrandom(buffer: *mut u8, length: usize, flags: c_uint) -> isize {
        if length > 0 {
            random(|rng| rng.fill(std::slice::from_raw_parts_mut(buffer, length)));
        }
        length as isize
    }

    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize)
        -> c_long {
        match number {
            libc::SYS_futex => futex(a as *const u32, b as c_int, c as u32, d as *const timespec),
            libc::SYS_getrandom => getrandom(a as *mut u8, b, 0) as c_long,
            _ => real(number, a, b, c, d, e, f),
        }
    }

    fn pthread_create(id: *mut pthread_t, with_these: *const pthread_attr_t, routine: Routine,
        argument: *mut c_void) -> c_int {
        let gate = with(|kernel| kernel.add_thread());
        let start = Box::into_raw(Box::new(Start { gate, routine, argument }));
        real(id, with_these, run_thread, start.cast())
    }

    fn pthread_join(id: pthread_t, result: *mut *mut c_void) -> c_int {
        if !with(|kernel| kernel.finished.contains(&id)) {
            wait(Some(Signal::Exit(id)), None);
        }
        0
    }

    fn epoll_wait(poll: c_int, events: *mut epoll_event, room: c_int, millis: c_int) -> c_int {
        let deadline = millis.try_into().ok().map(|it| elapsed() + Duration::from_millis(it));
        loop {
            let ready = real(poll, events, room, 0);
            if ready != 0 || millis == 0 || !wait(Some(Signal::Poll(Pid::own())), deadline) {
                break ready;
            }
        }
    }

    fn eventfd(count: c_uint, flags: c_int) -> c_int {
        let fd = real(count, flags);
        with(|kernel| kernel.wakers.push((fd, kernel.running_process())));
        fd
    }

    fn write(fd: c_int, bytes: *const c_void, length: usize) -> isize {
        let waker = with(|kernel| kernel.wakers.iter().rev().find(|it| it.0 == fd).copied());
        waker.into_iter().for_each(|(_, process)| process.nudge());
        real(fd, bytes, length)
    }

    fn fsync(fd: c_int) -> c_int {
        if disk::sync(fd, disk::Scope::All) { 0 } else { fail(libc::EIO) }
    }

    fn fdatasync(fd: c_int) -> c_int {
        if disk::sync(fd, disk::Scope::Data) { 0 } else { fail(libc::EIO) }
    }

    fn flock(fd: c_int, operation: c_int) -> c_int {
        let result = real(fd, operation);
        if result == 0 && operation & libc::LOCK_UN == 0 {
            // A copy, since the process may close its own and the number be used again.
            let (copy, Pid(process)) = (libc::dup(fd), Pid::own());
            with(|kernel| kernel.processes[process].locks.push(copy));
        }
        result
    }

    fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        if CStr::from_ptr(path) == BOOT_ID {
            let own = CString::new(host().boot_id.as_os_str().as_bytes()).unwrap_or_default();
            real(own.as_ptr(), flags, mode)
        } else {
            real(path, flags, mode)
        }
    }
}

struct Start {
    gate: &'static Gate,
    routine: Routine,
    argument: *mut c_void,
}

/// The real thread never ends, because its last steps would run out of turn.
extern "C" fn run_thread(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` made it for this thread alone, and never frees it.
    let (start, id) = unsafe { (&*start.cast::<Start>(), libc::pthread_self()) };
    start.gate.pass();
    enter();
    let result = (start.routine)(start.argument);
    with(|kernel| kernel.finished.push(id));
    wake(Signal::Exit(id));
    wait(None, None);
    result
}

/// Every lock, condition variable and channel in Rust waits here.
unsafe fn futex(word: *const u32, operation: c_int, value: u32, limit: *const timespec) -> c_long {
    let signal = Signal::Futex(word.addr());
    let operation = operation & !libc::FUTEX_PRIVATE_FLAG;
    if matches!(operation, libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET) {
        return with(|kernel| kernel.wake(signal, value as usize)) as c_long;
    }
    // SAFETY: a waiter gives a valid word, and a valid limit or none.
    let (found, limit) = unsafe { (word.read_volatile(), limit.as_ref().map(duration)) };
    let deadline = match operation {
        libc::FUTEX_WAIT => limit.map(|span| elapsed().saturating_add(span)),
        libc::FUTEX_WAIT_BITSET => limit.map(|at| at.saturating_sub(UPTIME)),
        _ => return fail(libc::ENOSYS).into(),
    };
    if found != value {
        return fail(libc::EAGAIN).into();
    }
    if wait(Some(signal), deadline) { 0 } else { fail(libc::ETIMEDOUT).into() }
}

pub(super) fn unlock(fd: c_int) {
    // SAFETY: it is the kernel's own copy of the descriptor.
    unsafe {
        flock(fd, libc::LOCK_UN);
        libc::close(fd);
    }
}

fn read_clock(clock: clockid_t) -> Duration {
    if !matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE) {
        return UPTIME + elapsed();
    }
    let skew = host().skew.load(Ordering::Relaxed);
    let (now, by) = (EPOCH + elapsed(), Duration::from_millis(skew.unsigned_abs()));
    if skew < 0 { now - by } else { now + by }
}

fn duration(time: &timespec) -> Duration {
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn fail(error: c_int) -> c_int {
    // SAFETY: the address is this thread's own errno.
    unsafe { *libc::__errno_location() = error };
    -1
}
