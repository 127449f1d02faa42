//! Runs async functions under a Redis lock.
