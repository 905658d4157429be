//! A copy of this program that runs in any image: one with an older C library, with musl, or with
//! none. It takes its own loader and libraries along.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use godwit_events::agent::pod::{LOADER, PROGRAM, PROGRAMS};

/// A shared object of this process: where it is in memory, and the path by which it was asked for.
type Loaded = (u64, PathBuf);

pub(super) fn install(root: &Path) -> io::Result<()> {
    let folder = root.join(PROGRAMS);
    fs::create_dir_all(&folder)?;
    fs::copy("/proc/self/exe", folder.join(PROGRAM))?;
    // SAFETY: it takes and returns an integer.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) };
    if loader == 0 {
        return Err(io::Error::other("this build of Godwit is static; use the usual one"));
    }
    // The program itself and the kernel's own object have no path.
    for (address, path) in loaded().into_iter().filter(|(_, path)| path.is_absolute()) {
        let own_name = path.file_name().unwrap_or_default();
        fs::copy(&path, folder.join(if address == loader { LOADER.as_ref() } else { own_name }))?;
    }
    Ok(())
}

fn loaded() -> Vec<Loaded> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a whole record, and the pointer that it was given below.
        let (info, all) = unsafe { (&*info, &mut *all.cast::<Vec<Loaded>>()) };
        if !info.dlpi_name.is_null() {
            // SAFETY: the name is a C string that outlives this call.
            let name = unsafe { CStr::from_ptr(info.dlpi_name) };
            all.push((info.dlpi_addr, OsStr::from_bytes(name.to_bytes()).into()));
        }
        0
    }
    let mut all = Vec::<Loaded>::new();
    // SAFETY: `all` outlives the call, and nothing else uses it meanwhile.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all
}
