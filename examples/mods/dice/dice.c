// A mod in C, written against the WIT world alone: it rolls dice, and counts each player's rolls.
//
// The bindings free whatever an export returns, so all of that comes from malloc.

#include <stdlib.h>
#include <string.h>

#include "plugin.h"

static const uint8_t SCHEMA[] = {
#include "schema.inc"
};

// A declaration's key is its place in the manifest.
enum { ROLL, ROLLS, DECLARATIONS };

static void *copy(const void *bytes, size_t size) { return memcpy(malloc(size), bytes, size); }

void exports_plugin_name(plugin_string_t *name) { plugin_string_dup(name, "dice"); }

bool exports_plugin_configure(plugin_string_t *settings, plugin_manifest_t *manifest, plugin_setting_error_t *error) {
  (void)error;
  plugin_string_free(settings);
  freeexile_plugin_types_declaration_t *declared = calloc(DECLARATIONS, sizeof *declared);
  plugin_string_dup(&declared[ROLL].name, "dice.Roll");
  declared[ROLL].role.tag = FREEEXILE_PLUGIN_TYPES_ROLE_REQUEST;

  freeexile_plugin_types_field_t count = {.scalar = FREEEXILE_PLUGIN_TYPES_SCALAR_UINT32, .count = 1};
  plugin_string_dup(&count.name, "count");
  plugin_string_dup(&declared[ROLLS].name, "dice.Rolls");
  declared[ROLLS].role.tag = FREEEXILE_PLUGIN_TYPES_ROLE_COMPONENT;
  declared[ROLLS].role.val.component.audience = FREEEXILE_PLUGIN_TYPES_AUDIENCE_OWNER;
  declared[ROLLS].role.val.component.fields.ptr = copy(&count, sizeof count);
  declared[ROLLS].role.val.component.fields.len = 1;

  plugin_list_u8_t schema = {copy(SCHEMA, sizeof SCHEMA), sizeof SCHEMA};
  *manifest = (plugin_manifest_t){.schemas = {copy(&schema, sizeof schema), 1}, .declarations = {declared, DECLARATIONS}};
  plugin_string_dup(&manifest->version, "1.0");
  return true;
}

static uint8_t *put_field(uint8_t *out, uint8_t number, uint32_t value) {
  *out++ = number << 3;
  for (; value >= 0x80; value >>= 7) *out++ = (uint8_t)(value | 0x80);
  *out++ = (uint8_t)value;
  return out;
}

// Roll is the only handler, so `call->handler` is always ROLL.
bool exports_plugin_call(plugin_invocation_t *call, plugin_list_u8_t *payload, plugin_list_u8_t *reply, plugin_reject_t *reject) {
  // Any number of sides that is allowed is one tag byte and one value byte.
  uint32_t sides = payload->len == 2 && payload->ptr[0] == 1 << 3 ? payload->ptr[1] : 0;
  plugin_list_u8_free(payload);
  if (sides < 2 || sides > 100) {
    plugin_string_dup(&reject->code, "no_such_die");
    plugin_string_dup(&reject->message, "a die has 2 to 100 sides");
    return false;
  }

  uint32_t rolls;
  freeexile_plugin_host_list_entity_t player = {&call->subject, 1};
  plugin_tuple2_list_u8_bool_t stored;
  freeexile_plugin_host_read(ROLLS, &player, sizeof rolls, &stored);
  memcpy(&rolls, stored.f0.ptr, sizeof rolls);
  plugin_list_u8_free(&stored.f0);
  rolls++;
  freeexile_plugin_host_write(ROLLS, &player, &(plugin_list_u8_t){(uint8_t *)&rolls, sizeof rolls});

  uint32_t face = (uint32_t)(freeexile_plugin_host_random() % sides) + 1;
  reply->ptr = malloc(12);
  reply->len = (size_t)(put_field(put_field(reply->ptr, 1, face), 2, rolls) - reply->ptr);
  return true;
}
