//! The `ilrun` command.

mod cli;

fn main() -> ! {
    cli::main()
}
