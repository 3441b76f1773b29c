//! Each stated limit, tried just under and far over. Floods have a module of their own.

mod connections;
mod deadlines;
mod plugins;
mod world;

use freeexile_framework::Builder;

use crate::support::*;

/// A plugin that does one thing, in the amount that it is asked for. It tells everyone of each letter.
struct Trying(fn(&mut Cx, Player, usize) -> Result<(), Reject>);

impl Plugin for Trying {
    const NAME: &'static str = "trying";

    fn build(&self, reg: &mut Registry<Self>) {
        reg.spawns().writes::<Radius>().record::<kit::Note>().sends::<kit::Said>();
        reg.posts::<kit::Letter>().receive(|_, cx, _, _: kit::Letter| {
            cx.send_to_everyone(kit::Said::default());
            Ok(())
        });
        reg.request(|this, cx, who, asked: kit::Do| {
            let Some(Gold(amount)) = asked.steps[0].op else { unreachable!() };
            this.0(cx, who, amount as usize).map(|()| kit::Did::default())
        });
    }
}

impl Trying {
    fn start(self) -> (Harness, Mock) {
        with_ann(Harness::builder("").plugin_value(self))
    }
}

fn with_ann(builder: Builder) -> (Harness, Mock) {
    let mut game = builder.harness().unwrap();
    let ann = game.join("ann");
    (game, ann)
}

/// The steps are undone as a fault that the log names, and the player plays on.
#[track_caller]
fn assert_faults(game: &mut Harness, who: Mock, ops: impl IntoIterator<Item = Op>, words: &str) {
    assert_eq!(game.act(who, ops), refused("internal"));
    assert!(game.logged(words), "{words:?} is not in {:?}", game.logs());
    game.act(who, [Gold(0)]).unwrap();
}
