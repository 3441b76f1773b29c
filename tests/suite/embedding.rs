//! What a studio's own program can do with the framework.

use std::sync::Arc;

use freeexile_framework::sdk::{Entry, Message};
use freeexile_framework::sim::{
    self, ConnectionId, Directory, Effect, Inputs, Loaded, Outputs, Program, Schedule, Shard,
};
use kit::{Ask, Did, Said};

use crate::support::live::*;
use crate::support::*;

/// Looks a number up off the tick. The number of steps in the request picks what happens.
struct Oracle(Arc<i64>);

impl Plugin for Oracle {
    const NAME: &'static str = "oracle";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.deferred(|_, cx, who, ask: Ask, ticket| {
            cx.start_for(who.id, kit::Script { steps: ask.steps, subject: 0, ticket: ticket.0 });
            Ok(())
        });
        reg.job(Self::look_up, |_, cx, job, outcome| {
            cx.answer::<Ask>(
                Ticket(job.ticket),
                outcome.map(|said| Did { results: vec![said.number] }),
            );
            Ok(())
        });
    }
}

impl Oracle {
    async fn look_up(self: Arc<Self>, job: kit::Script) -> Result<Said, Reject> {
        match job.steps.len() {
            0 => tokio::time::sleep(seconds(0.05)).await,
            1 => return Err(Reject::new("not_found")),
            2 => std::future::pending().await,
            _ => panic!("the job is broken"),
        }
        Ok(Said { number: *self.0, ..Said::default() })
    }
}

#[test]
fn an_async_job_s_answer_failure_timeout_or_panic_comes_back_as_an_input() {
    let builder = Server::builder(config("auth.guests = true\nlimits.job_time = '2s'"))
        .plugin_value(Oracle(42.into()));
    let server = start(builder.store(freeexile_framework::store::MemoryStore::default()));
    let mut ann = join(&server.addresses().url(), Credential::Guest);
    (0..4).for_each(|count| ann.send(&Ask { steps: steps(vec![Roll(true); count]) }).unwrap());
    let replies = [0; 4].map(|_| {
        ann.wait_for(|it| it.take_reply::<Ask>())
            .unwrap()
            .map(|did| did.results)
            .map_err(|it| it.code.into())
    });
    assert_eq!(
        replies,
        [Ok(vec![42]), refused("not_found"), refused("timeout"), refused("unavailable")]
    );
}

#[test]
fn two_servers_share_a_process_and_one_starts_again_on_the_same_port_and_folder() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let builder = |at: usize, listen| {
        let mut config = config("server.dev = true");
        (config.server.data, config.server.listen) = (folders[at].path().into(), listen);
        Server::builder(config).plugin::<Kit>()
    };
    let earn = |server: &Server, gold| {
        join(&server.addresses().url(), Harness::credential("ann"))
            .request(&run([Gold(gold)]))
            .unwrap()
            .results
    };
    let [first, second] = [0, 1].map(|at| start(builder(at, "127.0.0.1:0".parse().unwrap())));
    assert_eq!((earn(&first, 1), earn(&second, 20)), (vec![1], vec![20]));

    let taken = first.addresses().listen;
    assert_mentions(
        runtime().block_on(builder(1, taken).start()).err().unwrap(),
        &["cannot listen on", &taken.to_string()],
    );
    stop(first).unwrap();
    assert_eq!(earn(&start(builder(0, taken)), 1), [2]);
}

#[test]
fn a_program_can_step_the_simulation_in_its_own_loop() {
    // ANCHOR: own_loop
    let kit = Loaded::from(Entry::ready(Kit::default()));
    let program = Arc::new(Program::link(Default::default(), BTreeMap::new(), &[kit]).unwrap());
    let (mut shard, mut directory) =
        (Shard::new(program.clone()), Directory::new(program, 1, 7, 1, Duration::ZERO));
    let (mut schedule, mut now) = (Schedule::new(Duration::ZERO, 30), Duration::ZERO);
    let (mut inputs, mut outputs, mut replies) =
        (Inputs::default(), Outputs::default(), Vec::new());

    let connection = ConnectionId(1);
    directory.login(connection, PlayerId(1), &Profile::default(), Stream::None.into());
    for _ in 0..5 {
        while !directory.effects.is_empty() {
            for effect in std::mem::take(&mut directory.effects) {
                match effect {
                    Effect::Order(_, instance, order) => inputs.orders.push((instance, order)),
                    // This loop keeps nothing: every owner is new, and a commit is stored at once.
                    Effect::Claim(owner) => directory.claimed(owner, Ok(Default::default())),
                    Effect::Commit(instance, number, _) => directory.stored(instance, number),
                    _ => {}
                }
            }
        }
        now += schedule.wait(now);
        shard.step(schedule.take(now).unwrap().0, &mut inputs, &mut outputs);
        for (_, event) in outputs.events.drain(..) {
            match event {
                sim::Event::Attached(_) => {
                    let asker = sim::Asker {
                        connection,
                        opcode: kit::Do::OPCODE,
                        form: Default::default(),
                    };
                    inputs.request(asker, 0, Ok(&prost::Message::encode_to_vec(&run([Gold(3)]))));
                }
                sim::Event::Message(_, opcode, payload) => {
                    replies.push(Incoming::Binary(opcode, payload))
                }
                _ => {}
            }
        }
        outputs.reports.drain(..).for_each(|(instance, report)| directory.report(instance, report));
        directory.tick(now);
        outputs.clear();
    }
    // ANCHOR_END: own_loop
    assert_eq!(
        replies.iter().map(Incoming::decode).collect::<Vec<_>>(),
        [Some(Did { results: vec![3] })]
    );
}

#[test]
fn the_catalogue_works_from_an_outside_crate_with_lto() {
    let folder = tempfile::tempdir().unwrap();
    let (sdk, movement) = (root().join("framework/sdk"), root().join("plugins/movement"));
    let manifest = format!(
        "package = {{ name = 'outside', edition = '2024' }}\nbin = [{{ name = 'outside', path = 'main.rs' }}]\n\
         profile.release = {{ lto = true, codegen-units = 4 }}\n\
         dependencies = {{ freeexile-sdk.path = {sdk:?}, freeexile-movement.path = {movement:?} }}"
    );
    let main = "use freeexile_movement as _; fn main() { freeexile_sdk::catalogue().for_each(|it| print!(\"{}\", it.name)) }";
    std::fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    std::fs::write(folder.path().join("main.rs"), main).unwrap();
    std::fs::copy(root().join("Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
    let output = cargo(folder.path()).args(["run", "--release", "--quiet"]).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "movement",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
