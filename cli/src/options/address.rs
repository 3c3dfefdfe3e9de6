//! Where a server of ours listens.

use std::net::{Ipv4Addr, SocketAddr};

/// A port alone is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "give a port such as 9400, or an address such as 0.0.0.0:9400")
}
