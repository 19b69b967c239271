//! Finds bubblewrap, gives it its options, and explains its refusals.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;

use super::view::{Mount, View};

/// Never one that a command in the sandbox could have written.
pub fn find(view: &View) -> anyhow::Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let is_safe = |path: &Path| path.canonicalize().is_ok_and(|it| !view.is_writable(&it));
    let mut found = which::which_in_global("bwrap", Some(path)).into_iter().flatten();
    found.find(|it| it.is_absolute() && is_safe(it) && it.parent().is_some_and(is_safe)).context(
        "bubblewrap (bwrap) is not on the PATH, outside the writable folders\n\
         install it, as with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`",
    )
}

/// There is no `--die-with-parent`, which would kill a database in the middle of its shutdown.
pub fn confine(bwrap: &mut Command, view: &View) {
    bwrap.args(["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]);
    bwrap.args((!view.has_network).then_some("--unshare-net"));
    bwrap.args(["--cap-drop", "ALL", "--new-session", "--as-pid-1"]);
    for (path, mount) in &view.mounts {
        match mount {
            Mount::ReadOnly => bwrap.arg("--ro-bind").arg(path),
            Mount::Writable => bwrap.arg("--bind").arg(path),
            Mount::Overlay => bwrap.arg("--overlay-src").arg(path).arg("--tmp-overlay"),
            Mount::Private | Mount::HiddenFolder => bwrap.arg("--tmpfs"),
            // A device cannot be opened through such a mount, so no write is lost in silence.
            Mount::HiddenFile => bwrap.args(["--ro-bind", "/dev/null"]),
        };
        bwrap.arg(path);
        if path == Path::new("/") {
            bwrap.args(["--dev", "/dev", "--proc", "/proc"]);
        }
    }
    // Only now, since bubblewrap had to make the mount points in them.
    for (path, _) in view.mounts.iter().filter(|(_, mount)| **mount == Mount::HiddenFolder) {
        bwrap.arg("--remount-ro").arg(path);
    }
    for (link, target) in &view.links {
        bwrap.arg("--symlink").args([target, link]);
    }
    for folder in &view.folders {
        bwrap.arg("--dir").arg(folder);
    }
    bwrap.envs(&view.variables);
}

pub fn remedy(complaint: &str, program: &Path) -> String {
    let mentions = |parts: &[&str]| parts.iter().any(|part| complaint.contains(part));
    if mentions(&["uid map: Permission denied", "RTM_NEWADDR"]) {
        return format!(
            "AppArmor causes this on Ubuntu 24.04 and later. To let bubblewrap create namespaces:\n  \
             echo 'abi <abi/4.0>, profile bwrap {} flags=(unconfined) {{ userns, }}' | \
             sudo tee /etc/apparmor.d/bwrap\n  sudo apparmor_parser -r /etc/apparmor.d/bwrap",
            program.canonicalize().unwrap_or(program.into()).display()
        );
    }
    let is_in_container =
        ["/.dockerenv", "/run/.containerenv"].iter().any(|it| Path::new(it).exists());
    let lacks_rights = mentions(&["namespace", "make / slave", "pivot_root"]);
    let remedy = if mentions(&["ENOSPC"]) {
        "allow more namespaces, as with `sudo sysctl user.max_user_namespaces=10000`"
    } else if mentions(&["mount proc"]) || (lacks_rights && is_in_container) {
        "a container forbids this by default: start it with `--security-opt seccomp=unconfined \
         --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, or let the \
         container be the sandbox and leave this one off"
    } else if lacks_rights {
        "allow user namespaces, as with `sudo sysctl kernel.unprivileged_userns_clone=1`, and see \
         that no outer sandbox forbids them"
    } else {
        "see that `bwrap --ro-bind / / --unshare-all true` works, and that this user may reach the \
         paths under `sandbox` in the config"
    };
    remedy.into()
}
