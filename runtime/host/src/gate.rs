//! Who is at the other end, and how much each address may have.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Uri;

use crate::Config;

/// Counts open connections, and reads what a request says of its sender.
pub(crate) struct Gate {
    config: Arc<Config>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
}

/// One open connection's place in the counts, which dropping it gives back.
pub(crate) struct Pass {
    gate: Arc<Gate>,
    /// Unset while the connection is a proxy's and has not said whom for.
    address: Option<IpAddr>,
}

impl Gate {
    pub fn new(config: Arc<Config>) -> Arc<Self> {
        Arc::new(Self { config, open: Mutex::default() })
    }

    /// Counts a new TCP connection, unless it is over a limit.
    pub fn enter(self: &Arc<Self>, peer: IpAddr) -> Option<Pass> {
        let (peer, proxied) = (peer.to_canonical(), self.is_proxy(peer));
        // Where a proxy ends TLS, nobody else may speak in the clear.
        if self.config.tls.is_none() && !proxied && !peer.is_loopback() {
            return None;
        }
        let mut open = self.open();
        open.total += 1;
        let has_room = open.total <= self.config.limits.connections;
        drop(open);
        let mut pass = Pass { gate: self.clone(), address: None };
        (has_room && (proxied || pass.count_as(peer))).then_some(pass)
    }

    /// The client's address: the last in `X-Forwarded-For` that is not itself a declared proxy,
    /// since whatever comes before that is the client's own word.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        let mut hops =
            lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map(|hop| {
                let hop = str::from_utf8(hop).ok()?.trim();
                hop.parse()
                    .ok()
                    .or_else(|| hop.parse().ok().map(|address: SocketAddr| address.ip()))
            });
        let mut client = peer;
        while self.is_proxy(client)
            && let Some(Some(hop)) = hops.next()
        {
            client = hop;
        }
        client.to_canonical()
    }

    /// Whether the page that made a request may. One with no `Origin` is not a page's.
    pub fn allows_origin(&self, headers: &HeaderMap) -> bool {
        let Some(origin) = headers.get(ORIGIN) else { return true };
        let (origin, server) = (origin.to_str().unwrap_or_default(), &self.config.server);
        if server
            .origins
            .iter()
            .any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(origin))
        {
            return true;
        }
        let Some(page) = origin.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some()) else {
            return false;
        };
        let host = page.host().unwrap_or_default();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
        let loopback = host == "localhost" || address.is_some_and(|ip| ip.is_loopback());
        let same = page.authority().zip(headers.get(HOST)).is_some_and(|(page, ours)| {
            page.as_str().as_bytes().eq_ignore_ascii_case(ours.as_bytes())
        });
        // A plain page under the same name could be anyone's on the path.
        let secure = self.config.tls.is_some()
            || headers.get("x-forwarded-proto").is_some_and(|it| it == "https");
        let downgraded = secure && page.scheme_str() != Some("https");
        // Any site can point its own name at this machine, and a dev server lets anyone be anyone.
        let rebound = server.dev && address.is_none();
        same && !downgraded && !rebound || server.dev && loopback
    }

    pub fn is_proxy(&self, address: IpAddr) -> bool {
        self.config.server.proxies.iter().any(|network| network.contains(&address.to_canonical()))
    }

    fn open(&self) -> std::sync::MutexGuard<'_, Open> {
        crate::lock(&self.open)
    }
}

impl Pass {
    /// Counts the connection against its client's address, and says whether that has room.
    pub fn count_as(&mut self, client: IpAddr) -> bool {
        let (config, address, mut open) = (&self.gate.config, household(client), self.gate.open());
        let count = open.by_address.get(&address).copied().unwrap_or(0);
        if self.address.is_none()
            && (config.server.dev || count < config.limits.connections_per_address)
        {
            open.by_address.insert(*self.address.insert(address), count + 1);
        }
        self.address.is_some()
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut open = self.gate.open();
        open.total -= 1;
        if let Some(Entry::Occupied(mut count)) = self.address.map(|it| open.by_address.entry(it)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

/// How often each address has done something in the current window of time.
pub(crate) struct Quota {
    limit: u32,
    window: Duration,
    began: Duration,
    counts: HashMap<IpAddr, u32>,
}

impl Quota {
    /// Past this many addresses in one window, new ones are refused.
    const MAX_ADDRESSES: usize = 1 << 20;

    pub fn new(limit: u32, window: Duration) -> Self {
        Self { limit, window, began: Duration::ZERO, counts: Default::default() }
    }

    pub fn take(&mut self, address: IpAddr, now: Duration) -> bool {
        if now >= self.began + self.window {
            (self.began, self.counts) = (now, Default::default());
        }
        let address = household(address);
        if self.counts.len() >= Self::MAX_ADDRESSES && !self.counts.contains_key(&address) {
            return false;
        }
        let count = self.counts.entry(address).or_default();
        *count = count.saturating_add(1);
        *count <= self.limit
    }
}

/// One customer has a whole /64 of IPv6 to pick from.
fn household(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}
