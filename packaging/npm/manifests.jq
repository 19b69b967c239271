# The package.json of each npm package. $crate is the harness's entry in `cargo metadata`.

def shared($crate):
  ($crate | {version, description, license})
  + if env.GITHUB_REPOSITORY then
      {repository: {type: "git", url: "git+\(env.GITHUB_SERVER_URL)/\(env.GITHUB_REPOSITORY).git"}}
    else {} end;

def platform($crate; $cpu):
  {name: "shellproof-linux-\($cpu)"} + shared($crate)
  + {os: ["linux"], cpu: [$cpu], libc: ["glibc"]};

# Windows cannot run the launcher, so this one names its programs itself.
def windows($crate):
  {name: "shellproof-win32-x64"} + shared($crate)
  + {
      os: ["win32"],
      cpu: ["x64"],
      bin: {"shellproof": "bin/shellproof.exe", "shellproof-server": "bin/shellproof-server.exe"},
    };

# It names no `os`, so that a project which depends on it still installs everywhere.
def launcher($crate):
  {name: "shellproof"} + shared($crate)
  + {
      bin: {"shellproof": "bin/shellproof", "shellproof-server": "bin/shellproof-server"},
      optionalDependencies: ([platform($crate; "x64", "arm64") | {(.name): .version}] | add),
    };
