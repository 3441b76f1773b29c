//! Which types are generated, what each is called in TypeScript, and which of them can travel.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use freeexile_build::Protos;
use heck::ToLowerCamelCase;
use prost_reflect::{EnumDescriptor, Kind, MessageDescriptor, Value};

/// What a declaration cannot be called: keywords, and the globals that generated code uses.
const RESERVED: &str = "Map Uint8Array any arguments as await bigint boolean break case catch \
    class const continue debugger default delete do else enum eval export extends false finally \
    for function if implements import in infer instanceof interface keyof let never new null \
    number object package private protected public readonly return static string super switch \
    symbol this throw true try typeof undefined unique unknown var void while with yield";

/// What every object inherits. A field of such a name would seem set when it is left out.
const INHERITED: &str = "constructor hasOwnProperty isPrototypeOf propertyIsEnumerable \
    toLocaleString toString valueOf";

/// The folder's own types and all that they use, each by its full name.
#[derive(Default)]
pub struct Catalogue {
    pub messages: BTreeMap<String, MessageDescriptor>,
    pub enums: BTreeMap<String, EnumDescriptor>,
    pub routes: BTreeMap<String, Route>,
    /// Each type's package, and its name in that package's file.
    pub names: BTreeMap<String, (String, String)>,
}

/// How a message travels.
pub struct Route {
    pub opcode: u32,
    /// The full name of what answers it.
    pub reply: Option<String>,
}

impl Catalogue {
    pub fn new(protos: &Protos) -> anyhow::Result<Self> {
        let mut catalogue = Self::default();
        for file in protos.files() {
            let name = file.name();
            ensure!(
                !["", "index"].contains(&file.package_name()),
                "{name} needs a package other than `index`: add `package my_game;`"
            );
            file.enums().for_each(|it| catalogue.add_enum(it));
            file.messages().try_for_each(|it| catalogue.add_message(it))?;
        }
        catalogue.check_routes()?;
        catalogue.choose_names();
        Ok(catalogue)
    }

    pub fn packages(&self) -> BTreeSet<&str> {
        self.names.values().map(|(package, _)| package.as_str()).collect()
    }

    fn add_enum(&mut self, found: EnumDescriptor) {
        self.enums.insert(found.full_name().into(), found);
    }

    fn add_message(&mut self, message: MessageDescriptor) -> anyhow::Result<()> {
        let name = message.full_name();
        if !message.is_map_entry() && self.messages.insert(name.into(), message.clone()).is_some() {
            return Ok(());
        }
        message.child_enums().for_each(|it| self.add_enum(it));
        message.child_messages().try_for_each(|it| self.add_message(it))?;
        for field in message.fields() {
            ensure!(!field.is_group(), "{} is a group: use a message", field.full_name());
            match field.kind() {
                Kind::Message(used) => self.add_message(used)?,
                Kind::Enum(used) => self.add_enum(used),
                _ => {}
            }
        }
        if let Some((opcode, reply)) = route(&message)? {
            let reply_name = reply.as_ref().map(|reply| reply.full_name().to_owned());
            self.routes.insert(name.into(), Route { opcode, reply: reply_name });
            reply.into_iter().try_for_each(|it| self.add_message(it))?;
        }
        Ok(())
    }

    fn check_routes(&self) -> anyhow::Result<()> {
        let mut holders = BTreeMap::new();
        for (name, Route { opcode, .. }) in &self.routes {
            let holder = *holders.entry(opcode).or_insert(name);
            ensure!(holder == name, "{holder} and {name} both have opcode {opcode:#06X}");
        }
        Ok(())
    }

    /// A nested type is `Outer_Inner`.
    fn choose_names(&mut self) {
        let messages = self.messages.values().map(|it| (it.full_name(), it.package_name()));
        let enums = self.enums.values().map(|it| (it.full_name(), it.package_name()));
        let mut types: Vec<_> = messages.chain(enums).collect();
        // Outer types choose first, so that one really called `Outer_Inner` keeps its name.
        types.sort_by_key(|(full, _)| full.matches('.').count());
        let mut taken = BTreeSet::new();
        for (full, package) in types {
            let local = full[package.len()..].trim_start_matches('.');
            let mut name = identifier(&local.replace('.', "_"));
            while !taken.insert((package, name.clone())) {
                name.push('$');
            }
            self.names.insert(full.into(), (package.into(), name));
        }
    }
}

/// A name that can be declared.
pub fn identifier(name: &str) -> String {
    escaped(name.into(), RESERVED)
}

/// The property for a field or a oneof.
pub fn property(name: &str) -> String {
    let camel = name.to_lower_camel_case();
    let starts_well = camel.starts_with(|first: char| first.is_ascii_alphabetic());
    escaped(if starts_well { camel } else { format!("${camel}") }, INHERITED)
}

/// The last part of a dotted name, or all of it where one of `all` ends the same way.
pub fn shortest<'a>(full: &'a str, all: impl IntoIterator<Item = &'a str>) -> String {
    let last = |name: &'a str| name.rsplit('.').next().unwrap_or(name);
    let alike = all.into_iter().filter(|other| last(other) == last(full)).count();
    if alike > 1 { full.replace('.', "_") } else { last(full).into() }
}

/// A message's opcode and reply, if it can travel.
fn route(message: &MessageDescriptor) -> anyhow::Result<Option<(u32, Option<MessageDescriptor>)>> {
    let (pool, name) = (message.parent_pool(), message.full_name());
    let setting = |of: &MessageDescriptor, option| {
        let extension =
            pool.get_extension_by_name(option).filter(|it| of.options().has_extension(it))?;
        Some(of.options().get_extension(&extension).into_owned())
    };
    let Some(Value::U32(opcode)) = setting(message, "freeexile.opcode") else { return Ok(None) };
    ensure!(
        (1..=0xFFFF).contains(&opcode) && opcode >> 8 != u32::from(b'{'),
        "{name}: opcode {opcode:#06X} is reserved or does not fit in two bytes"
    );
    let Some(Value::String(reply)) = setting(message, "freeexile.reply") else {
        return Ok(Some((opcode, None)));
    };
    let found = [format!("{}.{reply}", message.package_name()), reply.clone()]
        .iter()
        .find_map(|candidate| pool.get_message_by_name(candidate))
        .filter(|it| setting(it, "freeexile.opcode").is_some())
        .with_context(|| {
            format!("{name} is answered by {reply}, which needs to exist and have an opcode")
        })?;
    Ok(Some((opcode, Some(found))))
}

fn escaped(name: String, words: &str) -> String {
    if words.split(' ').any(|word| word == name) { name + "$" } else { name }
}
