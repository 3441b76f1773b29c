//! What the sandbox costs, and reloading while people play.

use anyhow::{Result, ensure};
use freeexile_framework::client::{Client, Credential, Stream};
use freeexile_framework::prelude::*;
use freeexile_framework::sim::{Budget, Loaded, Sandbox};
use freeexile_framework::testing::build_mod;
use freeexile_movement::Movement;
use freeexile_wander::Wander;
use kit::step::Op;
use serde_json::json;

use crate::rig::{Rig, native};
use crate::tools::*;

const RELOADS: u64 = 100;

pub fn run() -> Result<()> {
    let mut rows = Vec::new();
    let mut compare =
        |name: &str, target: &str, twins: [Loaded; 2], time: &dyn Fn(&Loaded) -> Result<f64>| {
            let pairs = (0..5)
                .map(|_| Ok([time(&twins[0])?, time(&twins[1])?]))
                .collect::<Result<Vec<_>>>()?;
            let [native, wasm] = [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side])));
            rows.push(format!(
                "{name} | {native:.1} | {wasm:.1} | **{:.1}** | {target}",
                wasm - native
            ));
            Ok::<_, anyhow::Error>(())
        };

    let walk = freeexile_framework::proto::network::PlayerMoveInput {
        dir_x: 1.0,
        input_sequence: 1,
        ..Default::default()
    };
    let twins = [native::<Movement>(json!({}))?, sandboxed("plugins/movement")?];
    compare("A move input: a component read and written", "1,000", twins, &|it| {
        request_nanos(it, &|rig| rig.send(|_| walk.clone()))
    })?;
    let note = |size: u64| kit::Do {
        steps: vec![Op::ReadNote(true).into(), Op::Note(size as u32).into()],
    };
    let (twins, round) =
        ([native::<kit::Kit>(json!({}))?, sandboxed("tests/kit")?], std::cell::Cell::new(0));
    let send = |rig: &mut Rig| {
        let size = 8 + round.replace(round.get() + 1) % 2;
        rig.send(|_| note(size));
    };
    compare("A request: a record read and written, and a reply", "1,000", twins, &|it| {
        request_nanos(it, &send)
    })?;
    for (entities, target) in [(10_000, "5"), (100, "")] {
        let twins = [native::<warmth::Warmth>(json!({}))?, sandboxed("examples/mods/warmth")?];
        compare(&format!("A system over {entities} entities, for each"), target, twins, &|it| {
            system_nanos(it, entities)
        })?;
    }
    publish("mods", "Call | Compiled in, ns | As a mod, ns | Difference | Target", &rows)?;
    reloads()
}

/// A mod with the default budget, but for the fuel that a tick of nothing else needs.
fn sandboxed(folder: &str) -> Result<Loaded> {
    let budget = Budget { fuel_per_tick: 1 << 40, ..Budget::default() };
    let limits = freeexile_wasm::Limits {
        fuel: budget.fuel_per_call,
        memory_bytes: budget.memory_bytes,
        table_elements: budget.table_elements,
    };
    let module = freeexile_wasm::Sandbox::new(None)?
        .compile(&build_mod(root().join(folder)))?
        .configure("{}", limits)?;
    Ok(Loaded {
        source: Default::default(),
        module,
        sandbox: Some(Sandbox { grants: vec!["*".into()], required: true, budget }),
    })
}

/// What a tick with a request from each of 1,000 players costs beyond one with none, for each.
fn request_nanos(plugin: &Loaded, send: &dyn Fn(&mut Rig)) -> Result<f64> {
    let mut rig = Rig::new(std::slice::from_ref(plugin), Zone::default(), 1, 1000, Stream::None)?;
    let mut difference = |_| {
        let idle = rig.tick()?;
        send(&mut rig);
        Ok(rig.tick()? - idle)
    };
    Ok(median((0..101).map(&mut difference).collect::<Result<Vec<_>>>()?))
}

/// What a system adds to a tick, for each entity.
fn system_nanos(plugin: &Loaded, entities: u32) -> Result<f64> {
    let wander = native::<Wander>(json!({"creatures": {"world": entities}}))?;
    let tick = |plugins: &[Loaded]| {
        let mut rig = Rig::new(plugins, Zone::new(1200.0, 1200.0), 1, 1, Stream::None)?;
        Ok::<_, anyhow::Error>(median((0..201).map(|_| rig.tick()).collect::<Result<Vec<_>>>()?))
    };
    Ok((tick(&[wander.clone(), plugin.clone()])? - tick(&[wander])?) * 1000.0 / f64::from(entities))
}

/// Movement itself is the mod, so every bot's every input goes through what is being swapped.
fn reloads() -> Result<()> {
    let keys =
        ["SERVER__PLUGINS=[\"wander\"]", "MOD__MOVEMENT__GRANT=[\"*\"]", "MOD__KIT__GRANT=[\"*\"]"];
    let server = Reference::start("crowd.toml", &keys)?;
    let install = |name: &str, bytes: &[u8], build: u64| {
        // A custom section makes each build a file that has never been compiled.
        let (section, folder) =
            ([&[0, 10, 1, b'n'][..], &build.to_le_bytes()].concat(), server.folder.path());
        let before = server.stats()?.reloads;
        std::fs::write(folder.join("partial"), [bytes, &section].concat())?;
        std::fs::rename(folder.join("partial"), folder.join(format!("mods/{name}.wasm")))?;
        for _ in 0..3000 {
            std::thread::sleep(Duration::from_millis(20));
            if server.stats()?.reloads > before {
                return Ok(());
            }
        }
        anyhow::bail!("{name} was not reloaded")
    };
    let mods = [
        ("movement", build_mod(root().join("plugins/movement"))),
        ("kit", build_mod(root().join("tests/kit"))),
    ];
    let began = std::time::Instant::now();
    mods.iter().try_for_each(|(name, bytes)| install(name, bytes, 0))?;
    let enough = began.elapsed() * RELOADS as u32 / 2 * 3 / 2;

    let mut witness = Client::connect(&server.url)?;
    witness.login(Credential::Guest, Stream::None)?;
    let mut memory = Vec::new();
    let measured = server.measure_while(bots(&server.url, 500, enough, &[])?, || {
        for build in 1..=RELOADS {
            let (name, bytes) = &mods[usize::from(build % 10 == 0)];
            install(name, bytes, build)?;
            let gold = witness.request(&kit::Do { steps: vec![Op::Gold(1).into()] })?.results;
            ensure!(gold == [build as i64], "state was lost");
            memory.push(server.rss_mib()?);
        }
        ensure!(server.stats()?.closes.is_empty(), "a connection was closed");
        Ok(())
    })?;
    ensure!(measured.bots("/refusals") == 0.0, "an input was refused: {}", measured.bots);
    let Measured { longest_tick_ms, hertz, .. } = measured;
    let row = format!(
        "{RELOADS} | 500 | {longest_tick_ms:.1} | {hertz:.1} | {:.0} | {:.0} | {:.0}",
        memory[19], memory[59], memory[99]
    );
    publish(
        "reloads",
        "Reloads | Bots | Longest tick, ms | Hz | MiB after 20 | After 60 | After 100",
        &[row],
    )
}
