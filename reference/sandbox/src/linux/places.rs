//! The paths that the sandbox treats specially by default. Many of them will not exist.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// Each is empty inside. Most sockets that lead out are in them.
pub const PRIVATE: [&str; 3] = ["/tmp", "/var/tmp", "/run"];

/// In a writable folder: what a host, an editor or git runs later, outside.
const RUNS_OUTSIDE: &str = ".mcp.json .claude .codex .gemini .cursor .vscode .zed .idea .opencode \
    opencode.json opencode.jsonc .husky .githooks";
const IN_A_GIT_FOLDER: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

const IN_HOME: &str = ".ssh .gnupg .netrc .git-credentials .config/git/credentials .config/gh \
    .config/glab-cli .aws .azure .config/gcloud .kube .docker .config/containers/auth.json \
    .vault-token .terraform.d/credentials.tfrc.json .config/rclone .config/sops .config/op \
    .npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml \
    .gradle/gradle.properties .cache/huggingface/token .pgpass .my.cnf .Xauthority \
    .password-store .local/share/keyrings .local/share/kwalletd .pki \
    .mozilla .thunderbird .config/google-chrome .config/chromium .config/BraveSoftware \
    .bash_history .zsh_history .local/share/fish/fish_history \
    .claude .claude.json .config/Claude .codex .gemini .local/share/opencode .config/github-copilot";
/// Variables that move one of those, with what to add to the value.
const MOVED: [(&str, &str); 8] = [
    ("GNUPGHOME", ""),
    ("KUBECONFIG", ""),
    ("DOCKER_CONFIG", ""),
    ("CODEX_HOME", ""),
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("CARGO_HOME", "/credentials"),
    ("CARGO_HOME", "/credentials.toml"),
];

/// A host may give the server another `HOME` than the user's own.
pub fn homes() -> Vec<PathBuf> {
    let of_the_user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    let homes = std::env::home_dir().into_iter().chain(of_the_user.map(|user| user.dir));
    let mut homes: Vec<_> = homes.filter_map(|home| home.canonicalize().ok()).collect();
    homes.dedup();
    homes
}

pub fn credentials(homes: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for name in IN_HOME.split_whitespace() {
        paths.extend(homes.iter().map(|home| home.join(name)));
        for (usual, variable) in
            [(".config/", "XDG_CONFIG_HOME"), (".local/share/", "XDG_DATA_HOME")]
        {
            let moved = name.strip_prefix(usual).zip(std::env::var_os(variable));
            paths.extend(moved.map(|(rest, folder)| Path::new(&folder).join(rest)));
        }
    }
    for (variable, rest) in MOVED {
        let value = std::env::var(variable).unwrap_or_default();
        paths.extend(
            value.split(':').filter(|it| !it.is_empty()).map(|it| format!("{it}{rest}").into()),
        );
    }
    paths
}

/// Those that are bound now. A read-only mount does not keep a process from connecting.
pub fn sockets() -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    // These may have been bound in another network namespace.
    let named = ["SSH_AUTH_SOCK", "DOCKER_HOST"].map(|it| std::env::var(it).unwrap_or_default());
    let named = named.iter().map(|value| value.trim_start_matches("unix://"));
    let listed = table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..]));
    let mut paths: Vec<_> = listed.chain(named).map(PathBuf::from).collect();
    paths.sort();
    paths.dedup();
    paths.retain(|path| path.metadata().is_ok_and(|it| it.file_type().is_socket()));
    paths
}

pub fn runs_outside(writable: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = RUNS_OUTSIDE.split_whitespace().map(|it| writable.join(it)).collect();
    let git = writable.join(".git");
    // In a worktree or a submodule it is a file, which names the folder.
    paths.extend(git.is_file().then(|| git.clone()));
    for folder in [&git, writable].into_iter().filter(|it| it.join("HEAD").is_file()) {
        add_git_folders(folder, &mut paths);
    }
    paths
}

/// The folder's own, and those of its submodules and worktrees.
fn add_git_folders(folder: &Path, paths: &mut Vec<PathBuf>) {
    let mut parents = vec![folder.to_owned()];
    if folder.join("HEAD").is_file() {
        paths.extend(IN_A_GIT_FOLDER.map(|name| folder.join(name)));
        parents = vec![folder.join("modules"), folder.join("worktrees")];
    }
    for entry in parents.iter().flat_map(fs::read_dir).flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_git_folders(&entry.path(), paths);
        }
    }
}

/// NixOS reaches its programs through the symlinks among these.
pub fn entries_of_run() -> impl Iterator<Item = PathBuf> {
    fs::read_dir("/run").into_iter().flatten().flatten().map(|entry| entry.path())
}
