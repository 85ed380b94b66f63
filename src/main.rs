//! The `changeover` executable. All of its code is in the library crate.

/// glibc's allocator keeps the memory that each thread has freed, so a long rotation of a large
/// fleet would hold the sum of every thread's peak.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    changeover::main()
}
