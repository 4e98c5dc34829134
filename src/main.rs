//! The `ilrun` command.

fn main() -> ! {
    ilrun::cli::main()
}
