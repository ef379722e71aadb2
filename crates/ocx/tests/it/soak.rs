//! Many streams at once, some of them faulty. `OCX_SOAK_REQUESTS` sets how many there are in all.
#![cfg(target_os = "linux")]

use futures_util::StreamExt;
use ocx_testkit::client::{Ask, message};
use ocx_testkit::{Fault, Provider, Reply, Seen, Wire, block_on, eventually};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::world::{rig, slug};

const AT_ONCE: usize = 1000;
const ROUNDS: usize = 5;

fn is_faulty(number: usize) -> bool {
    fastrand::Rng::with_seed(number as u64).u8(..20) == 0
}

/// Echoes the request's number, after a wait that keeps every stream open at once.
fn script(seen: &Seen) -> Reply {
    let number: usize = seen.text.split('#').nth(1).unwrap().parse().unwrap();
    let reply = Reply::text(format!("This is reply {number}")).after(300);
    match number % 3 {
        _ if !is_faulty(number) => reply,
        0 => reply.fault(Fault::Reset(3)),
        1 => reply.fault(Fault::Error(2)),
        _ => Reply::error(503, "down"),
    }
}

#[test]
fn no_reply_is_wrong_or_crossed_and_memory_and_descriptors_stay_flat() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    )
    .unwrap();
    let total: usize =
        std::env::var("OCX_SOAK_REQUESTS").map_or(10_000, |count| count.parse().unwrap());
    let providers = Wire::ROUTED.map(|wire| (wire.adapter(), Provider::new(wire, script)));
    providers
        .iter()
        .for_each(|(_, provider)| provider.keep_no_requests());
    let rig = rig(&providers
        .each_ref()
        .map(|(name, provider)| (*name, provider)));
    let proxy = rig.serve();
    let one = async |number: usize| {
        let (name, provider) = &providers[number % providers.len()];
        let ask = Ask::new(&slug(name, provider))
            .thread(&number.to_string())
            .item(message("user", &format!("#{number}#")));
        let answer = ask.header("connection", "close").answer(&proxy.url).await;
        assert_eq!(
            answer.completed().then(|| answer.text()),
            (!is_faulty(number)).then(|| format!("This is reply {number}")),
            "{}",
            answer.raw
        );
    };
    let memory = (0..ROUNDS).map(|round| {
        let numbers = round * total / ROUNDS..(round + 1) * total / ROUNDS;
        block_on(futures_util::stream::iter(numbers).for_each_concurrent(AT_ONCE, one));
        // What stays open is the pool of idle upstream connections.
        let descriptors = || {
            std::fs::read_dir(format!("/proc/{}/fd", proxy.child.id()))
                .unwrap()
                .count()
        };
        eventually("descriptors are given back", || {
            descriptors() < providers.len() * 64 + 40
        });
        println!(
            "round {round}: {} KB, {} descriptors",
            proxy.kilobytes("VmRSS"),
            descriptors()
        );
        proxy.kilobytes("VmRSS")
    });
    let memory: Vec<_> = memory.collect();
    assert!(
        memory[ROUNDS - 1] < memory[1] * 5 / 4 + 10_000,
        "memory grew: {memory:?}"
    );
    let count = |outcome: &str| -> usize {
        let database = rusqlite::Connection::open(rig.path("ocx/ledger/ledger.sqlite")).unwrap();
        database
            .query_row(
                "SELECT count(*) FROM requests WHERE outcome = ?",
                [outcome],
                |row| row.get::<_, u32>(0),
            )
            .unwrap() as usize
    };
    proxy.get("/api/status");
    let faulty = (0..total).filter(|number| is_faulty(*number)).count();
    assert_eq!(
        (count("completed"), count("failed")),
        (total - faulty, faulty)
    );
}
