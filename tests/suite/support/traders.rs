//! Pairs of bots that trade, travel and post gold on real servers, and check what they are told
//! against their own histories: nothing confirmed is lost, nothing is doubled, and nobody has two
//! owners.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use freeexile_framework::client::{Error, Options};

use super::campaign::*;
use super::*;

const GOLD: u64 = 1_000_000;

pub fn config(toml: &str) -> String {
    let den = "zones.den = { size = [40, 40], linger = '2s' }";
    format!(
        "{}plugins.items.starting_gold = {GOLD}\n{den}\nserver.shards = 2\n{toml}",
        mods::TRUSTED
    )
}

/// Writes the config and the mod that traders need into a server's folder, and gives its arguments.
pub fn trading(folder: &Path, toml: &str) -> [&'static str; 3] {
    std::fs::create_dir_all(folder.join("mods")).unwrap();
    std::fs::write(folder.join("mods/kit.wasm"), mods::kit_wasm()).unwrap();
    std::fs::write(folder.join("server.toml"), config(toml)).unwrap();
    ["--dev", "--config", "server.toml"]
}

/// What a pair owns after this many trades. In each the first pays a coin, and a draught changes hands.
pub fn holdings(trades: u64) -> [(u32, u64); 2] {
    [(3 - trades as u32 % 2, GOLD - trades), (3 + trades as u32 % 2, GOLD + trades)]
}

pub fn log_in(url: &str, name: &str, patience: Duration) -> Result<(Client, (u32, u64)), Error> {
    let mut client = Client::connect_with(url, &Options { patience, ..Options::default() })?;
    client.login(Harness::credential(name), Stream::None)?;
    let bag: Inventory = client.wait_for(|it| it.inbox.iter().rev().find_map(Incoming::decode))?;
    Ok((client, (count(&bag, "red_draught"), bag.gold)))
}

#[derive(Default)]
pub struct Market {
    /// Where they may connect.
    pub urls: Mutex<Vec<String>>,
    /// Each pair's confirmed trades.
    trades: Vec<AtomicU64>,
    /// The player that each pair's second is.
    payees: Vec<AtomicU64>,
    pub drops: AtomicU64,
    pub hops: AtomicU64,
    pub faults: Mutex<Vec<String>>,
    closing: AtomicBool,
}

pub struct Traders(pub Arc<Market>, Vec<JoinHandle<()>>);

/// A count that the server has confirmed, and whether one more was asked for and not answered.
#[derive(Default)]
struct History(u64, bool);

struct Pair {
    market: Arc<Market>,
    index: usize,
    trades: History,
    payments: History,
    turn: usize,
    /// Connections that were given up on, and have since been told to write.
    ghosts: Vec<Client>,
}

impl Traders {
    pub fn start(pairs: usize, urls: Vec<String>) -> Self {
        let counts = || (0..pairs).map(|_| AtomicU64::default()).collect();
        let market = Arc::new(Market {
            urls: urls.into(),
            trades: counts(),
            payees: counts(),
            ..Market::default()
        });
        let pair = |index| Pair {
            market: market.clone(),
            index,
            trades: History::default(),
            payments: History::default(),
            turn: index,
            ghosts: Vec::new(),
        };
        let threads =
            (0..pairs).map(pair).map(|pair| std::thread::spawn(move || pair.run())).collect();
        Self(market, threads)
    }

    /// Waits until every pair has made this many more trades, or a fault is found.
    #[track_caller]
    pub fn progress(&self, more: u64) -> Duration {
        let (began, before) =
            (Instant::now(), self.0.trades.iter().map(|it| it.load(SeqCst)).collect::<Vec<_>>());
        live::eventually(|| {
            self.0.trades.iter().zip(&before).all(|(now, then)| now.load(SeqCst) >= then + more)
                || !self.0.faults.lock().unwrap().is_empty()
        });
        began.elapsed()
    }

    /// Stops them, checks that every payment has arrived once, and gives all that was found wrong.
    pub fn finish(mut self) -> Vec<String> {
        self.0.closing.store(true, SeqCst);
        self.1.drain(..).for_each(|thread| thread.join().unwrap());
        let (url, pairs, mut faults) = (
            self.0.urls.lock().unwrap()[0].clone(),
            self.0.trades.len(),
            self.0.faults.lock().unwrap().clone(),
        );
        let purse = |name: String| {
            log_in(&url, &name, seconds(20.0))
                .and_then(|mut it| it.0.request(&run([Gold(0)])))
                .unwrap()
                .results[0]
        };
        for index in 0..pairs {
            let (paid, mut received) = (purse(format!("a{index}")), 0);
            if !(0..50).any(|_| {
                received = purse(format!("b{}", (index + 1) % pairs));
                received >= paid
            }) || received != paid
            {
                faults.push(format!("pair {index} paid {paid} and {received} arrived"));
            }
        }
        faults
    }
}

impl Drop for Traders {
    fn drop(&mut self) {
        self.0.closing.store(true, SeqCst);
    }
}

impl History {
    /// Takes what the server now says, and says whether it could be so.
    fn agrees(&mut self, count: u64) -> bool {
        let Self(confirmed, in_doubt) = std::mem::replace(self, Self(count, false));
        count == confirmed || in_doubt && count == confirmed + 1
    }
}

impl Pair {
    fn run(mut self) {
        let mut given_up = Vec::new();
        while !self.market.closing.load(SeqCst) {
            let Ok(mut clients) = self.connect() else {
                std::thread::sleep(seconds(0.05));
                continue;
            };
            for mut ghost in given_up.drain(..) {
                let _ = Client::send(&mut ghost, &run([Gold(1), Gold(-1), Gold(0)]));
                self.ghosts.push(ghost);
            }
            while !self.market.closing.load(SeqCst) {
                match self.step(&mut clients) {
                    Ok(()) => {}
                    Err(Error::Refused(_)) => (self.trades.1, self.payments.1) = (false, false),
                    Err(_) => {
                        self.market.drops.fetch_add(1, SeqCst);
                        break;
                    }
                }
                self.watch_ghosts();
            }
            self.market.hops.fetch_add(clients.iter().map(|it| u64::from(it.hops())).sum(), SeqCst);
            given_up.extend(clients);
        }
    }

    fn connect(&mut self) -> Result<[Client; 2], Error> {
        let (urls, index) = (self.market.urls.lock().unwrap().clone(), self.index);
        self.turn += 1;
        let (mut a, first) =
            log_in(&urls[self.turn % urls.len()], &format!("a{index}"), seconds(4.0))?;
        let (b, second) =
            log_in(&urls[self.turn / 2 % urls.len()], &format!("b{index}"), seconds(4.0))?;
        self.market.payees[index].store(b.login_result().unwrap().unwrap().player_id, SeqCst);
        let (paid, trades) = (a.request(&run([Gold(0)]))?.results[0] as u64, GOLD - first.1);
        let confirmed = (self.trades.0, self.payments.0);
        if !(self.trades.agrees(trades) & self.payments.agrees(paid))
            || [first, second] != holdings(trades)
        {
            self.fault(format!("after {confirmed:?} confirmed trades and payments, it has {first:?}, {second:?} and {paid}"));
        }
        Ok([a, b])
    }

    fn step(&mut self, [a, b]: &mut [Client; 2]) -> Result<(), Error> {
        self.turn += 1;
        let key = format!("{}-{}", self.index, self.turn / 3);
        for client in [&mut *a, &mut *b] {
            if client.request(&run([Locate(true)]))?.results != [3, key.len() as i64, 2]
                || self.turn.is_multiple_of(3)
            {
                client.request(&run([trip("den", &key)]))?;
            }
            client.request(&TradeCancelRequest {})?;
        }
        let payee = self.market.payees[(self.index + 1) % self.market.payees.len()].load(SeqCst);
        if payee != 0 {
            self.payments.1 = true;
            let (confirmed, paid) = (
                self.payments.0,
                a.request(&run([Gold(1), post(payee, [Gold(1)])]))?.results[0] as u64,
            );
            if !self.payments.agrees(paid) || paid == confirmed {
                self.fault(format!("payment {paid} came after {confirmed}"));
            }
        }
        a.request(&TradeRequest { partner_entity_id: b.entity().0 })?;
        b.request(&TradeRequest { partner_entity_id: a.entity().0 })?;
        let draught = |client: &Client, gives: bool| {
            let bag = client.inbox.iter().rev().find_map(Incoming::decode).filter(|_| gives);
            Vec::from_iter(bag.map(|bag| (stack(&bag, "red_draught"), 1)))
        };
        a.request(&offer(&draught(a, self.trades.0.is_multiple_of(2)), 1))?;
        b.request(&offer(&draught(b, self.trades.0 % 2 == 1), 0))?;
        let revision = b.take::<TradeNotice>().pop().unwrap_or_default().revision;
        a.request(&TradeAcceptRequest { revision })?;
        self.trades.1 = true;
        b.request(&TradeAcceptRequest { revision })?;
        self.trades = History(self.trades.0 + 1, false);
        self.market.trades[self.index].store(self.trades.0, SeqCst);
        for client in [a, b] {
            let bag = client.inbox.iter().rfind(|it| it.decode::<Inventory>().is_some()).cloned();
            client.inbox = bag.into_iter().collect();
        }
        Ok(())
    }

    /// A newer login has been confirmed, so nothing may be confirmed to an older one.
    fn watch_ghosts(&mut self) {
        let mut haunted = false;
        self.ghosts.retain_mut(|ghost| {
            haunted |= ghost.poll().is_ok()
                && ghost
                    .take::<kit::Did>()
                    .iter()
                    .any(|did| matches!(did.results[..], [a, b, c] if a == b + 1 && b == c));
            ghost.closed().is_none()
        });
        if haunted {
            self.fault("it had two owners".into());
        }
    }

    fn fault(&self, what: String) {
        self.market.faults.lock().unwrap().push(format!("pair {}: {what}", self.index));
    }
}
