# The defaults of `--preset agent`. A config's own keys override them, and `env` key by key.
tools: [run_command, job]
connect:
  shell: bash # where the PATH has it
  wait: 45s # some hosts give up on a call at 60 s
  timeout: 1h
  max_timeout: 24h
  default_output_bytes: 8192 # below what hosts cut again
  save_output: true
  tidy_text: true
  env:
    GIT_EDITOR: "true"
    GIT_TERMINAL_PROMPT: "0"
    PAGER: cat
    NO_COLOR: "1"
    PYTHONUNBUFFERED: "1"
  # What selects the user's tools and settings. None of these passes what looks like a secret.
  also_inherit: [
    # Places and languages
    XDG_*, LC_*, LANGUAGE, "*_HOME", "*_ROOT", GNUPGHOME, LOCALE_ARCHIVE, TZDIR, MANPATH,
    # Certificates and proxies
    SSL_CERT_*, "*_CA_BUNDLE", "*_CA_CERTS", "*_PROXY", "*_proxy",
    # Version and package managers
    ASDF_*, MISE_*, NIX_*, HOMEBREW_*, SDKMAN_*, CONDA*, MAMBA_*, PIXI_*,
    # C and its kin
    CC, CXX, AR, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, CPATH, "*_INCLUDE_PATH", "*LIBRARY_PATH",
    PKG_CONFIG*, CMAKE_*, CCACHE_*, SCCACHE_*, SDKROOT, DEVELOPER_DIR,
    # Rust and Go
    CARGO_*, RUSTUP_*, RUSTC*, RUSTFLAGS, RUSTDOCFLAGS, GOROOT, GOPATH, GOBIN, GOENV, GOFLAGS, GOOS,
    GOARCH, GOCACHE, GOMODCACHE, GOPROXY, GOPRIVATE, GONO*, GOSUMDB, GOTOOLCHAIN, GOWORK, CGO_*,
    # Python
    VIRTUAL_ENV*, PYTHONPATH, PYTHONHOME, PYTHONUSERBASE, PYENV_*, PIP_*, PIPX_*, PIPENV_*, POETRY_*,
    UV_*,
    # JavaScript. Not npm_config_*, which npx sets for the server's own package.
    NODE_PATH, NODE_OPTIONS, NVM_*, FNM_*, NODENV_*, NPM_CONFIG_*, YARN_*, COREPACK_*, BUN_INSTALL*,
    DENO_DIR, PLAYWRIGHT_BROWSERS_PATH,
    # Other languages
    CLASSPATH, "*JAVA_OPTIONS", JAVA_OPTS, JAVA_TOOL_OPTIONS, GRADLE_OPTS, MAVEN_OPTS, GEM_PATH,
    RBENV_*, BUNDLE_PATH, BUNDLE_GEMFILE, RUBYLIB, PERL5LIB, DOTNET_*, GHCUP_*, OPAM*, JULIA_*, R_LIBS*,
    # Which identity, account or cluster a tool acts for
    GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM, GIT_AUTHOR_*, GIT_COMMITTER_*,
    GIT_EXEC_PATH, GIT_SSH*, GIT_SSL_CA*, KUBECONFIG, DOCKER_CONFIG, DOCKER_CONTEXT, AWS_PROFILE,
    AWS_*REGION, AWS_CONFIG_FILE, CLOUDSDK_CONFIG, CLOUDSDK_ACTIVE_CONFIG_NAME,
    ]
