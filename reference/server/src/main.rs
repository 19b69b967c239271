fn main() -> std::process::ExitCode {
    shellproof_server::main(std::env::args_os())
}
