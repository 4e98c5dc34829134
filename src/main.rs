//! The `ilrun` command.

/// Loading and compiling make many small allocations, which this serves in a fraction of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ! {
    ilrun::cli::main()
}
