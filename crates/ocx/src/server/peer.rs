//! Identifies the client of a connection, once, before its first request is read.

use std::net::SocketAddr;

use tokio::net::TcpStream;

/// Whose socket the client has.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// The socket is this user's, or on Linux root's.
    Ours,
    Other,
    /// The lookup needs a file descriptor, and none was free.
    Unchecked,
}

/// The client of one connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub local: bool,
    pub owner: Owner,
}

impl Peer {
    /// Looks the client up at once, before further connections can take the last descriptors.
    #[cfg(target_os = "linux")]
    pub fn identify(
        stream: TcpStream,
        client: SocketAddr,
    ) -> impl Future<Output = (TcpStream, Self)> {
        let peer = Self::of(&stream, client);
        std::future::ready((stream, peer))
    }

    /// The lookup is slow here, so it runs in the connection's own task. It waits for the first
    /// byte, since Wine names a socket's process only once that process has written to it.
    #[cfg(not(target_os = "linux"))]
    pub async fn identify(stream: TcpStream, client: SocketAddr) -> (TcpStream, Self) {
        const FIRST_BYTE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

        let _ = tokio::time::timeout(FIRST_BYTE_TIMEOUT, stream.peek(&mut [0])).await;
        let peer = Self::of(&stream, client);
        (stream, peer)
    }

    fn of(stream: &TcpStream, client: SocketAddr) -> Self {
        let local = client.ip().to_canonical().is_loopback();
        // A client that has reset its connection has no socket left to look up.
        let owner = match (stream.local_addr(), stream.peer_addr()) {
            (Ok(server), Ok(_)) if local => owner(client, server),
            _ => Owner::Other,
        };
        Self { local, owner }
    }
}

#[cfg(not(target_os = "linux"))]
fn owner(client: SocketAddr, server: SocketAddr) -> Owner {
    use super::process_table::{is_own_connection, system};

    // Listing every socket takes milliseconds, which other streams must not wait for.
    ocx_engine::offload(true, || {
        let sockets = system::sockets();
        if is_own_connection(
            &sockets,
            client,
            server,
            std::process::id(),
            system::user_of,
        ) {
            Owner::Ours
        } else {
            Owner::Other
        }
    })
}

#[cfg(target_os = "linux")]
fn owner(client: SocketAddr, server: SocketAddr) -> Owner {
    let found =
        linux::asked_owner(client, server).map_or_else(|| linux::listed_owner(client, server), Ok);
    match found {
        Ok(Some(uid)) if uid == 0 || uid == rustix::process::geteuid().as_raw() => Owner::Ours,
        Err(error) if ocx_engine::base::is_out_of_descriptors(&error) => Owner::Unchecked,
        _ => Owner::Other,
    }
}

/// Looks up a socket's owner. A socket that its process has closed shows as root's, so only a
/// socket that still has an inode counts.
#[cfg(target_os = "linux")]
mod linux {
    use std::net::{IpAddr, SocketAddr};

    use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

    const SOCK_DIAG_BY_FAMILY: u16 = 20;

    fn octets(address: SocketAddr) -> Vec<u8> {
        match address.ip() {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        }
    }

    /// One `sock_diag` lookup, which costs microseconds however many sockets there are. The outer
    /// `None` means that the kernel gave no answer, and the inner one that the socket is closed.
    pub fn asked_owner(client: SocketAddr, server: SocketAddr) -> Option<Option<u32>> {
        let family = if client.is_ipv4() {
            AddressFamily::INET
        } else {
            AddressFamily::INET6
        };
        let padded = |address| {
            octets(address)
                .into_iter()
                .chain([0; 12])
                .take(16)
                .collect::<Vec<_>>()
        };
        let header = [
            &72u32.to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &1u16.to_ne_bytes(),
            &[0; 8],
        ]
        .concat();
        let tcp_in_any_state = [family.as_raw() as u8, 6, 0, 0, 255, 255, 255, 255];
        let ports = [client.port().to_be_bytes(), server.port().to_be_bytes()].concat();
        let request = [
            &header[..],
            &tcp_in_any_state,
            &ports,
            &padded(client),
            &padded(server),
            &[0; 4],
            &[255; 8],
        ]
        .concat();

        let socket = rustix::net::socket_with(
            AddressFamily::NETLINK,
            SocketType::DGRAM,
            SocketFlags::CLOEXEC,
            Some(netlink::SOCK_DIAG),
        )
        .ok()?;
        rustix::net::send(&socket, &request, SendFlags::empty()).ok()?;
        let mut reply = [0; 512];
        rustix::net::recv(&socket, &mut reply[..], RecvFlags::DONTWAIT).ok()?;
        let word = |at: usize| {
            u32::from_ne_bytes([reply[at], reply[at + 1], reply[at + 2], reply[at + 3]])
        };
        let is_open = reply[20..24] == ports[..] && word(84) != 0;
        (reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()).then(|| is_open.then(|| word(80)))
    }

    /// Reads the owner from `/proc/net`, for kernels and sandboxes without `sock_diag`. That
    /// takes tens of milliseconds on a machine with much memory.
    pub fn listed_owner(client: SocketAddr, server: SocketAddr) -> std::io::Result<Option<u32>> {
        let listed = |address: SocketAddr| {
            let bytes = octets(address);
            let words = bytes
                .as_chunks()
                .0
                .iter()
                .map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
            format!("{}:{:04X}", words.collect::<String>(), address.port())
        };
        let client = listed(client);
        let server = listed(server);
        let tables = std::fs::read_to_string("/proc/net/tcp")?
            + &std::fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
        let owner =
            tables.lines().find_map(
                |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                    [_, own, other, _, _, _, _, uid, _, inode, ..]
                        if own.ends_with(&client) && other.ends_with(&server) && inode != "0" =>
                    {
                        uid.parse().ok()
                    }
                    _ => None,
                },
            );
        Ok(owner)
    }

    #[test]
    fn both_lookups_find_this_process_as_the_owner() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = std::net::TcpStream::connect(server).unwrap();
        let address = client.local_addr().unwrap();
        let own = Some(rustix::process::geteuid().as_raw());
        assert_eq!(
            (
                asked_owner(address, server),
                listed_owner(address, server).unwrap()
            ),
            (Some(own), own)
        );
        drop(client);
        assert_eq!(
            (
                asked_owner(address, server),
                listed_owner(address, server).unwrap()
            ),
            (Some(None), None)
        );
    }
}
