//! Tiled maps. A tile is a metre, and the map's properties are the zone's own settings.
//!
//! An object's class says what it is: `wall`, `spawn`, or `PLUGIN.LIST`, which adds it to that list
//! in that plugin's settings, with its name as `id`, its `zone`, `x` and `y`, and its properties.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use figment::value::{Dict, Value};
use freeexile_sdk::{Vec2, Wall};
use tiled::{Layer, LayerType, ObjectShape, Properties, PropertyValue};

use super::ConfigError;
use super::content::Files;

pub(super) struct Map {
    pub zone: Dict,
    pub objects: Vec<Object>,
    pub mistakes: Vec<ConfigError>,
}

pub(super) struct Object {
    pub plugin: String,
    pub list: String,
    /// Its file and line.
    pub place: String,
    pub fields: Dict,
}

pub(super) fn read(name: &str, path: &Path, text: &str, files: &Files) -> Result<Map, ConfigError> {
    let text = text.trim_start_matches('\u{feff}');
    let document = roxmltree::Document::parse(text)
        .map_err(|error| ConfigError(format!("{name}, line {}: {error}", error.pos().row)))?;
    // The map's own reader keeps no positions.
    let nodes = document.descendants().filter(|node| node.has_tag_name("object"));
    let (mut lines, mut counted) = (BTreeMap::new(), (0, 1));
    for node in nodes {
        counted = (
            node.range().start,
            counted.1 + text[counted.0..node.range().start].matches('\n').count(),
        );
        lines.extend(
            node.attribute("id").and_then(|id| id.parse::<u32>().ok()).map(|id| (id, counted.1)),
        );
    }
    let open = |wanted: &Path| match wanted == path {
        true => Ok(text.as_bytes()),
        false => files
            .get(&plain(wanted))
            .map(Vec::as_slice)
            .ok_or(io::Error::from(io::ErrorKind::NotFound)),
    };
    let tiled = tiled::Loader::with_reader(open)
        .load_tmx_map(path)
        .map_err(|error| ConfigError(format!("{name}: {error}")))?;

    let (tile, size) = (
        Vec2::new(tiled.tile_width as f32, tiled.tile_height as f32),
        Vec2::new(tiled.width as f32, tiled.height as f32),
    );
    let mut map =
        Map { zone: fields(&tiled.properties), objects: Vec::new(), mistakes: Vec::new() };
    let (mut walls, mut spots, mut spawn) = (Vec::new(), Vec::new(), None);
    for (object, offset) in tiled.layers().flat_map(|layer| objects_of(layer, Vec2::ZERO)) {
        let place = format!("{name}, line {}", lines.get(&object.id()).unwrap_or(&1));
        let corner = (Vec2::new(object.x, object.y) + offset) / tile;
        let extent = if let ObjectShape::Rect { width, height } = object.shape {
            Vec2::new(width, height) / tile
        } else {
            Vec2::ZERO
        };
        let mut mistake = |why: &str| map.mistakes.push(ConfigError(format!("{place}: {why}")));
        match (object.user_type.as_str(), object.user_type.split_once('.')) {
            ("wall", _) if extent.cmpgt(Vec2::ZERO).all() && object.rotation == 0.0 => {
                walls.push(Wall { min: corner, max: corner + extent })
            }
            ("wall", _) => mistake("a wall must be a rectangle that is not rotated"),
            ("spawn", _) => spots.push((*spawn.insert(corner + extent / 2.0), place)),
            (_, Some((plugin, list))) => {
                let (at, mut fields) = (corner + extent / 2.0, fields(&object.properties));
                fields.extend([
                    ("id".into(), object.name.as_str().into()),
                    ("x".into(), at.x.into()),
                    ("y".into(), at.y.into()),
                ]);
                map.objects.push(Object {
                    plugin: plugin.into(),
                    list: list.into(),
                    place: place.clone(),
                    fields,
                });
                spots.push((at, place));
            }
            // It is the artist's.
            ("", _) => {}
            (class, None) => mistake(&format!(
                "the class {class:?} is none of `wall`, `spawn` and `PLUGIN.LIST`"
            )),
        }
    }

    let inside = |at: Vec2| at.cmpge(Vec2::ZERO).all() && at.cmple(size).all();
    let walled =
        |at: Vec2| walls.iter().any(|wall| at.cmpge(wall.min).all() && at.cmple(wall.max).all());
    for (at, place) in spots.into_iter().filter(|(at, _)| !inside(*at) || walled(*at)) {
        map.mistakes.push(ConfigError(format!(
            "{place}: it is {} at {at}",
            if inside(at) { "inside a wall" } else { "outside the map" }
        )));
    }
    let pair = |point: Vec2| Value::from(vec![point.x, point.y]);
    let wall = |wall: &Wall| {
        Value::from(Dict::from([("min".into(), pair(wall.min)), ("max".into(), pair(wall.max))]))
    };
    map.zone.extend([
        ("size".into(), pair(size)),
        ("walls".into(), walls.iter().map(wall).collect::<Vec<_>>().into()),
    ]);
    map.zone.extend(spawn.map(|at| ("spawn".into(), pair(at))));
    Ok(map)
}

/// A layer's objects, each with the offset of the layers that it is in.
fn objects_of(layer: Layer<'_>, offset: Vec2) -> Vec<(tiled::Object<'_>, Vec2)> {
    let offset = offset + Vec2::new(layer.offset_x, layer.offset_y);
    match layer.layer_type() {
        LayerType::Objects(objects) => objects.objects().map(|object| (object, offset)).collect(),
        LayerType::Group(group) => {
            group.layers().flat_map(|layer| objects_of(layer, offset)).collect()
        }
        LayerType::Tiles(_) | LayerType::Image(_) => Vec::new(),
    }
}

fn fields(properties: &Properties) -> Dict {
    let value = |value: &PropertyValue| match value {
        PropertyValue::BoolValue(it) => Some((*it).into()),
        PropertyValue::FloatValue(it) => Some((*it).into()),
        PropertyValue::IntValue(it) => Some((*it).into()),
        PropertyValue::StringValue(it) | PropertyValue::FileValue(it) => Some(it.as_str().into()),
        _ => None,
    };
    properties.iter().filter_map(|(name, it)| Some((name.clone(), value(it)?))).collect()
}

/// A path without `..`, as a map names its tilesets.
fn plain(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part == Component::ParentDir {
            _ = plain.pop()
        } else {
            plain.push(part)
        }
        plain
    })
}
