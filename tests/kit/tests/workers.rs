//! Workers talk, pause and leave nothing behind.

use std::net::TcpListener;

use lock_testkit::{Parent, Server, Worker, eventually_blocking};

#[test]
#[ignore = "worker process"]
fn server_owner() {
    let Some(parent) = Parent::connect() else {
        return;
    };
    let server = Server::start();
    parent.send(format!("{} {}", parent.arg::<u32>(0), parent.recv()));
    parent.send(server.port());
    parent.recv();
}

#[test]
fn a_killed_worker_takes_its_server_with_it() {
    let mut worker = Worker::spawn(server_owner, &["7"]);
    worker.pause();
    worker.send("up");
    worker.resume();
    worker.expect("7 up");
    let address = format!("127.0.0.1:{}", worker.recv());
    assert!(TcpListener::bind(&address).is_err());

    worker.kill();
    eventually_blocking("the server's port is free", || {
        TcpListener::bind(&address).is_ok()
    });
}
