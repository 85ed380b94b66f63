//! The `changeover` executable. All of its code is in the library crate.

fn main() -> std::process::ExitCode {
    changeover::main()
}
