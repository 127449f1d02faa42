//! The examples and cross-crate tests of `lock-runtime`.
