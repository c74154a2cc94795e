//! The graphics and compute devices that `--gpu` passes. Their libraries are in the system's trees, which every run has.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use pinfold_sandbox::{Content, Mount};

use crate::RunError;

/// Each directory, and how the names of its devices begin. The `card` devices drive the screen, and are left out.
const DEVICES: &[(&str, &str)] = &[
    ("/dev", "nvidia"),
    ("/dev/nvidia-caps", "nvidia-cap"),
    // AMD's compute driver.
    ("/dev", "kfd"),
    // AMD's and Intel's, and any other that Mesa drives.
    ("/dev/dri", "renderD"),
    ("/dev/accel", "accel"),
    // Windows lends its GPU to WSL through this.
    ("/dev", "dxg"),
];
/// This one sets the screen's modes.
const LEFT_OUT: &str = "nvidia-modeset";

/// Where the drivers describe the devices. Most entries are links into `/sys/devices`.
const DESCRIPTIONS: &[&str] = &[
    "/sys/bus/pci",
    "/sys/class/accel",
    "/sys/class/drm",
    "/sys/class/kfd",
    "/sys/dev/char",
    "/sys/devices/virtual/kfd",
    "/sys/module/amdgpu",
    "/sys/module/nvidia",
    "/sys/module/nvidia_uvm",
];
const BUSES: (&str, &str) = ("/sys/devices", "pci");

pub(super) fn mounts() -> Result<Vec<Mount>, RunError> {
    let is_device = |path: &PathBuf| {
        fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_char_device())
    };
    let devices = DEVICES.iter().flat_map(entries).filter(|path| !path.ends_with(LEFT_OUT));
    let mut mounts: Vec<_> =
        devices.filter(is_device).map(|path| Mount::new(path, Content::Device)).collect();
    if mounts.is_empty() {
        return Err(RunError::NoGpu);
    }
    let descriptions = DESCRIPTIONS.iter().map(PathBuf::from).chain(entries(&BUSES));
    mounts.extend(descriptions.map(|path| Mount::read_only(path).optional()));
    Ok(mounts)
}

fn entries((directory, start): &(&str, &str)) -> Vec<PathBuf> {
    let found = Path::new(directory).read_dir().into_iter().flatten().flatten();
    let found = found.filter(|it| it.file_name().as_encoded_bytes().starts_with(start.as_bytes()));
    found.map(|entry| entry.path()).collect()
}
