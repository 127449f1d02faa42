//! Programs that the attribute must refuse, each with its exact message, and ones it must accept.
//!
//! After changing a message, run `TRYBUILD=overwrite cargo test --test ui` and read the diff.

#[test]
fn compiler_output() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/ui/fail/*.rs");
    cases.pass("tests/ui/pass/*.rs");
}

/// Each annotated item in `fail/` has one mistake, so any further message is noise.
#[test]
fn each_misuse_gives_one_error() {
    let read = |path: &std::path::Path| std::fs::read_to_string(path).unwrap();
    for entry in std::fs::read_dir("tests/ui/fail").unwrap() {
        let case = entry.unwrap().path();
        if case.extension().is_some_and(|extension| extension == "rs") {
            let misuses = read(&case).matches("#[distributed_lock").count();
            let snapshot = read(&case.with_extension("stderr"));
            let is_message = |line: &&str| line.starts_with("error") || line.starts_with("warning");
            let messages = snapshot.lines().filter(is_message).count();
            assert_eq!(messages, misuses, "{}", case.display());
        }
    }
}
