//! The text of the generated TypeScript. Its own imports start with `$`, as no protobuf name can.

use std::collections::{BTreeMap, BTreeSet};

use prost_reflect::{EnumDescriptor, FieldDescriptor, FileDescriptor, Kind};
use prost_reflect::{MessageDescriptor, OneofDescriptor};

use super::catalogue::{Catalogue, identifier, property, shortest};
use super::{MARK, Options};

/// Every file to write, by name.
pub fn files(catalogue: &Catalogue, options: &Options) -> BTreeMap<String, String> {
    let module = |package| Module { catalogue, options, package, imports: BTreeSet::new() };
    let packages = catalogue.packages().into_iter();
    packages
        .map(|package| (format!("{package}.ts"), module(package).package()))
        .chain([("index.ts".into(), module("").index())])
        .collect()
}

/// One file as it is written.
struct Module<'a> {
    catalogue: &'a Catalogue,
    options: &'a Options,
    package: &'a str,
    imports: BTreeSet<&'a str>,
}

impl Module<'_> {
    fn package(mut self) -> String {
        let (catalogue, package, mut body) = (self.catalogue, self.package, String::new());
        for it in catalogue.enums.values().filter(|it| it.package_name() == package) {
            body += &self.enumeration(it);
        }
        for it in catalogue.messages.values().filter(|it| it.package_name() == package) {
            body += &self.interface(it);
            body += &self.table(it);
        }
        self.finish(&body)
    }

    fn index(mut self) -> String {
        let (catalogue, mut body) = (self.catalogue, String::from("\n"));
        for package in catalogue.packages() {
            let mut name = identifier(&shortest(package, catalogue.packages()));
            if ["Opcode", "registry"].contains(&name.as_str()) {
                name.push('$');
            }
            body += &format!("export * as {name} from {:?};\n", self.path(package));
        }
        let mut routes: Vec<_> = catalogue.routes.iter().collect();
        routes.sort_by_key(|(_, route)| route.opcode);
        let (mut opcodes, mut types) = (String::new(), String::new());
        for (full, route) in routes {
            let name = shortest(full, catalogue.routes.keys().map(String::as_str));
            opcodes += &format!("  {name}: {:#06x},\n", route.opcode);
            types += &format!("  {},\n", self.name(full));
        }
        body += &format!(
            "\n/** The opcode of each message that can travel. */\n\
             export const Opcode = {{\n{opcodes}}} as const;\n\n\
             /** Each message that can travel, by opcode. */\n\
             export const registry: $.Registry = /* @__PURE__ */ $.registry([\n{types}]);\n"
        );
        self.finish(&body)
    }

    fn finish(&self, body: &str) -> String {
        let mut out = String::from(MARK);
        if body.contains("@__PURE__") {
            out += &format!("import * as $ from {:?};\n", self.options.runtime);
        }
        for package in &self.imports {
            out += &format!("import * as {} from {:?};\n", alias(package), self.path(package));
        }
        out + body
    }

    fn enumeration(&mut self, it: &EnumDescriptor) -> String {
        let (name, file) = (self.name(it.full_name()), it.parent_file());
        let mut out = format!("\n{}export const {name} = {{\n", comment(&file, it.path(), ""));
        for value in it.values() {
            out += &comment(&file, value.path(), "  ");
            out += &format!("  {}: {},\n", value.name(), value.number());
        }
        out + &format!("}} as const;\nexport type {name} = (typeof {name})[keyof typeof {name}];\n")
    }

    fn interface(&mut self, message: &MessageDescriptor) -> String {
        let (name, file) = (self.name(message.full_name()), message.parent_file());
        let mut out =
            format!("\n{}export interface {name} {{\n", comment(&file, message.path(), ""));
        for field in message.fields().filter(|field| oneof(field).is_none()) {
            let ty = match entry(&field) {
                Some((key, value)) => format!("Map<{}, {}>", self.ty(&key), self.ty(&value)),
                None => self.ty(&field.kind()) + if field.is_list() { "[]" } else { "" },
            };
            let optional = if field.supports_presence() { "?" } else { "" };
            out += &comment(&file, field.path(), "  ");
            out += &format!("  {}{optional}: {ty};\n", property(field.name()));
        }
        for choice in message.oneofs().filter(|it| it.fields().any(|it| oneof(&it).is_some())) {
            out += &comment(&file, choice.path(), "  ");
            out += &format!("  {}?:", property(choice.name()));
            for field in choice.fields() {
                let (case, ty) = (property(field.name()), self.ty(&field.kind()));
                out += &format!("\n    | {{ $case: {case:?}; value: {ty} }}");
            }
            out += ";\n";
        }
        out + "}\n"
    }

    /// The value that the codec reads. Its parts are functions, since types can refer in circles.
    fn table(&mut self, message: &MessageDescriptor) -> String {
        let (full, catalogue) = (message.full_name(), self.catalogue);
        let name = self.name(full);
        let (ty, maker, route) = match catalogue.routes.get(full).map(|it| (it.opcode, &it.reply)) {
            None => (format!("MessageType<{name}>"), "message", String::new()),
            Some((opcode, None)) => {
                (format!("RoutedType<{name}>"), "routed", format!(" {opcode:#06x},"))
            }
            Some((opcode, Some(reply))) => {
                let reply = self.name(reply);
                let route = format!(" {opcode:#06x}, () => {reply},");
                (format!("RequestType<{name}, {reply}>"), "request", route)
            }
        };
        let rows: String = message.fields().map(|field| self.row(&field)).collect();
        format!(
            "export const {name}: $.{ty} = \
             /* @__PURE__ */ $.{maker}({full:?},{route} () => [\n{rows}]);\n"
        )
    }

    fn row(&mut self, field: &FieldDescriptor) -> String {
        let (kind, mut rule) = match (entry(field), oneof(field)) {
            (Some((key, value)), _) => (value, format!(", key: {}", self.codec(&key))),
            (_, Some(it)) => (field.kind(), format!(", oneof: {:?}", property(it.name()))),
            _ if field.is_packed() => (field.kind(), ", rule: \"packed\"".into()),
            _ if field.is_list() => (field.kind(), ", rule: \"repeated\"".into()),
            _ if field.supports_presence() => (field.kind(), ", rule: \"optional\"".into()),
            _ => (field.kind(), String::new()),
        };
        // A refusal may travel as such an enum alone, and its name is then the error's code.
        if let (Kind::Enum(codes), true) = (&kind, field.name().starts_with("error_")) {
            rule += &format!(", codes: {}", self.name(codes.full_name()));
        }
        let (number, name) = (field.number(), property(field.name()));
        format!("  {{ no: {number}, name: {name:?}, type: {}{rule} }},\n", self.codec(&kind))
    }

    fn ty(&mut self, kind: &Kind) -> String {
        match kind {
            Kind::Message(it) => self.name(it.full_name()),
            Kind::Enum(it) => self.name(it.full_name()),
            Kind::Bool => "boolean".into(),
            Kind::String => "string".into(),
            Kind::Bytes => "Uint8Array".into(),
            Kind::Int64 | Kind::Uint64 | Kind::Sint64 | Kind::Fixed64 | Kind::Sfixed64 => {
                "bigint".into()
            }
            _ => "number".into(),
        }
    }

    fn codec(&mut self, kind: &Kind) -> String {
        let scalar = match kind {
            Kind::Message(it) => return self.name(it.full_name()),
            Kind::Enum(_) | Kind::Int32 => "int32",
            Kind::Double => "double",
            Kind::Float => "float",
            Kind::Int64 => "int64",
            Kind::Uint32 => "uint32",
            Kind::Uint64 => "uint64",
            Kind::Sint32 => "sint32",
            Kind::Sint64 => "sint64",
            Kind::Fixed32 => "fixed32",
            Kind::Fixed64 => "fixed64",
            Kind::Sfixed32 => "sfixed32",
            Kind::Sfixed64 => "sfixed64",
            Kind::Bool => "bool",
            Kind::String => "string",
            Kind::Bytes => "bytes",
        };
        format!("{scalar:?}")
    }

    /// What this file calls a type, which it imports if need be.
    fn name(&mut self, full: &str) -> String {
        let (package, name) = &self.catalogue.names[full];
        if package == self.package {
            return name.clone();
        }
        self.imports.insert(package);
        format!("{}.{name}", alias(package))
    }

    fn path(&self, package: &str) -> String {
        format!("./{package}{}", if self.options.bare_imports { "" } else { ".js" })
    }
}

fn alias(package: &str) -> String {
    format!("${}", package.replace('.', "$"))
}

/// The kinds of a map's keys and values.
fn entry(field: &FieldDescriptor) -> Option<(Kind, Kind)> {
    let kind = field.kind();
    let entry = kind.as_message().filter(|_| field.is_map())?;
    Some((entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind()))
}

/// The oneof that was written, as opposed to the one that stands behind `optional`.
fn oneof(field: &FieldDescriptor) -> Option<OneofDescriptor> {
    field.containing_oneof().filter(|_| !field.field_descriptor_proto().proto3_optional())
}

fn comment(file: &FileDescriptor, path: &[i32], indent: &str) -> String {
    let mut places =
        file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let text = places.find(|place| place.path == path).map_or("", |it| it.leading_comments());
    let text = text.replace("*/", "*\\/");
    let lines: Vec<_> = text.trim().lines().map(str::trim).collect();
    match lines[..] {
        [] => String::new(),
        [line] => format!("{indent}/** {line} */\n"),
        _ => {
            let lines: String = lines.iter().map(|line| format!("{indent} * {line}\n")).collect();
            format!("{indent}/**\n{lines}{indent} */\n")
        }
    }
}
