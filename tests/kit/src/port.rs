//! TCP ports that stay ours while a server starts, dies and starts again.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use socket2::{Domain, Socket, Type};

/// These and their bus ports lie below the range that the kernel hands out by itself.
const CANDIDATES: Range<u16> = 10_000..20_000;
const CLUSTER_BUS_OFFSET: u16 = 10_000;

/// Owning the UDP port of the same number keeps other users of the kit away, in any process.
#[derive(Debug)]
pub(crate) struct Port {
    pub number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        CANDIDATES
            .map(|_| fastrand::u16(CANDIDATES))
            .find_map(Self::claim)
            .expect("no free port on loopback")
    }

    pub fn cluster_bus(&self) -> u16 {
        self.number + CLUSTER_BUS_OFFSET
    }

    fn claim(number: u16) -> Option<Self> {
        let _claim = UdpSocket::bind(loopback(number)).ok()?;
        let port = Self { number, _claim };
        (try_bind(number).is_ok() && try_bind(port.cluster_bus()).is_ok()).then_some(port)
    }
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Does not listen: a fork in another thread could keep a listener alive until the server wants the port.
fn try_bind(port: u16) -> std::io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&loopback(port).into())
}
