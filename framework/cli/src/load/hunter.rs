//! What a bot decides in the fighting workload, with the campaign's first two skills.

use freeexile_client::{Client, Sighting};
use freeexile_proto::chat::SendChatRequest;
use freeexile_proto::combat::CastMartialSkillRequest;
use freeexile_proto::components::{Loot, Monster};
use freeexile_proto::items::PickUpRequest;
use freeexile_sdk::Vec2;
use rand::RngExt;
use rand_pcg::Pcg32;

const SWORD: u32 = 1;
const BOW: u32 = 2;
const REACH: f32 = 2.5;
const BOW_RANGE: f32 = 14.0;
/// One look in this many has a line of chat.
const TALKATIVENESS: u32 = 16;

/// Picks up the bot's loot, or else attacks the nearest monster. Gives the way to walk, unless there
/// is nothing in sight. A connection that has ended shows in the report.
pub fn look(client: &mut Client, rng: &mut Pcg32) -> Option<Vec2> {
    if rng.random_ratio(1, TALKATIVENESS) {
        let text = "Plenty of them over here, if anyone wants a share.".into();
        let _ = client.send(&SendChatRequest { text, ..Default::default() });
    }
    let (me, seen) = (client.login_result()?.ok()?.player_id, client.view().entities());
    let at = client.view().position();
    let nearest = |wanted: &dyn Fn(&Sighting) -> bool| {
        let distance = |it: &Sighting| it.position.distance_squared(at);
        seen.iter().filter(|it| wanted(it)).min_by(|a, b| distance(a).total_cmp(&distance(b)))
    };
    let loot = nearest(&|it| it.get::<Loot>().is_some_and(|loot| loot.owner.0 == me));
    let foe = nearest(&|it| it.health.current > 0 && it.get::<Monster>().is_some());

    if let Some(loot) = loot.filter(|loot| loot.position.distance(at) <= REACH) {
        let _ = client.send(&PickUpRequest { loot_entity_id: loot.entity.0 });
    }
    if let Some(foe) = foe.filter(|foe| foe.position.distance(at) <= BOW_RANGE) {
        let skill_id = if foe.position.distance(at) <= REACH { SWORD } else { BOW };
        let Vec2 { x: target_x, y: target_y } = foe.position;
        let _ = client.send(&CastMartialSkillRequest {
            skill_id,
            target_x,
            target_y,
            ..Default::default()
        });
    }
    let way = loot.or(foe)?.position - at;
    Some(if way.length() <= REACH { Vec2::ZERO } else { way.normalize() })
}
