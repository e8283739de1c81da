#include "bench/gpu/forms.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "support/text.h"

namespace assay::bench {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text + separator);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<std::string> expansions(const std::string& pattern) {
  const size_t open = pattern.find('<');
  if (open == std::string::npos) return {pattern};
  const size_t close = pattern.find('>', open);
  std::vector<std::string> all;
  for (const std::string& choice : split(pattern.substr(open + 1, close - open - 1), '/')) {
    for (const std::string& rest : expansions(pattern.substr(close + 1))) {
      all.push_back(fmt::format("{}{}{}", pattern.substr(0, open), choice, rest));
    }
  }
  return all;
}

/// With T, S or W spelled out.
std::string resolved(const std::string& name, const std::vector<std::string>& opcode) {
  const std::string& last = opcode.back();
  switch (name[0]) {
    case 'T': return last + name.substr(1);
    case 'S': return opcode[opcode.size() - 2] + name.substr(1);
    case 'W': return last[0] + std::to_string(2 * std::stoi(last.substr(1)));
    default: return name;
  }
}

Form form_of(const Family& family, const std::string& instruction) {
  const std::vector<std::string> opcode = split(split(instruction, ' ')[0], '.');
  Form form{.name = instruction,
            .capability = family.capability,
            .tolerance = family.tolerance,
            .setting = family.setting};
  std::vector<std::string> arguments;
  bool reading_results = true;
  for (const std::string& word : split(family.signature, ' ')) {
    if (word == "=") {
      reading_results = false;
      continue;
    }
    std::vector<Operand>& list = reading_results ? form.results : form.operands;
    const char* prefix = reading_results ? "%d" : "%a";
    const size_t star = word.find('*');
    const size_t count = star == std::string::npos ? 1 : std::stoul(word);
    arguments.push_back(star == std::string::npos ? prefix + std::to_string(list.size())
                                                  : register_list(prefix, list.size(), count));
    list.insert(list.end(), count, operand_named(resolved(word.substr(star + 1), opcode)));
  }
  if (family.setting.map) form.body = "mov.b64 %map, tensor_map;\ncvta.param.u64 %map, %map;\n";
  const bool complete = contains(instruction, ' ');
  form.body += fmt::format("{}\n{} {};\n{}", family.before, instruction,
                           complete ? "" : join(arguments), family.after);
  for (size_t at = form.body.find("$B"); at != std::string::npos; at = form.body.find("$B")) {
    const Operand type = operand_named(opcode.back());
    form.body.replace(at, 2, fmt::format("b{}", type.bits * type.elements));
  }
  if (complete) form.name = opcode.size() > 6 ? split(instruction, ' ')[0] : instruction;
  if (!family.variant.empty()) form.name += ", " + family.variant;
  if (!form.tolerance.is_exact()) form.name += " (modelled)";
  return form;
}

std::string declaration(const Operand& operand, std::string_view prefix, size_t index) {
  const int bits = operand.register_bits();
  return fmt::format(".reg .{} {}{};\n", bits == 1 ? "pred" : fmt::format("b{}", bits), prefix,
                     index);
}

std::string kernel_text(const Form& form, size_t number) {
  std::string declarations;
  std::string loads;
  std::string stores;
  for (size_t index = 0; index < form.operands.size(); ++index) {
    const int bits = form.operands[index].register_bits();
    declarations += declaration(form.operands[index], "%a", index);
    loads += bits == 1 ? fmt::format("ld.global.b32 %t0, [%in+{}];\nsetp.ne.u32 %a{}, %t0, 0;\n",
                                     8 * index, index)
                       : fmt::format("ld.global.b{} %a{}, [%in+{}];\n", bits, index, 8 * index);
  }
  for (size_t index = 0; index < form.results.size(); ++index) {
    const int bits = form.results[index].register_bits();
    declarations += declaration(form.results[index], "%d", index);
    stores += bits == 1 ? fmt::format("selp.u32 %t0, 1, 0, %d{};\nst.global.b32 [%out+{}], %t0;\n",
                                      index, 8 * index)
                        : fmt::format("st.global.b{} [%out+{}], %d{};\n", bits, 8 * index, index);
  }
  return fmt::format(
      R"(
.visible .entry form_{}(.param .u64 operands, .param .u64 results, .param .u64 scratch,
                        .param .align 64 .b8 tensor_map[128]) {cluster} {{
.shared .align 1024 .b8 tile[8208];
.local .align 16 .b8 frame[32];
.reg .b32 %t<32>, %lane, %thread, %shared, %mine;
.reg .b64 %in, %out, %global, %wide, %map;
.reg .pred %p;
{}mov.u32 %lane, %tid.x;
mov.u32 %thread, %ctaid.x;
mad.lo.u32 %thread, %thread, {}, %lane;
mov.u32 %shared, tile;
mad.lo.u32 %mine, %lane, {scratch}, %shared;
ld.param.u64 %in, [operands];
ld.param.u64 %out, [results];
ld.param.u64 %global, [scratch];
mad.wide.u32 %in, %thread, {}, %in;
mad.wide.u32 %out, %thread, {}, %out;
mad.wide.u32 %global, %thread, {scratch}, %global;
{}{}
{}ret;
}}
)",
      number, declarations, form.setting.threads, 8 * form.operands.size(), 8 * form.results.size(),
      loads, form.body, stores, fmt::arg("scratch", scratch_bytes_for_thread),
      fmt::arg("cluster", form.setting.in_pairs ? ".explicitcluster .reqnctapercluster 2" : ""));
}

}  // namespace

std::vector<Form> all_forms() {
  std::vector<Form> forms;
  for (const auto table :
       {integer_families, float_families, conversion_families, memory_and_warp_families,
        matrix_families, bulk_copy_families, tile_product_families}) {
    for (const Family& family : table()) {
      for (const std::string& instruction : expansions(family.instruction)) {
        forms.push_back(form_of(family, instruction));
      }
    }
  }
  return forms;
}

std::string module_text(const std::vector<Form>& forms) {
  // The oldest version that will do, so that older drivers take it.
  const int capability = std::ranges::max(forms, {}, &Form::capability).capability;
  const bool is_own =
      std::ranges::any_of(forms, [](const Form& form) { return form.setting.needs_its_gpu; });
  std::string text = fmt::format(".version {}\n.target sm_{}{}\n.address_size 64\n",
                                 capability >= 100  ? "8.7"
                                 : capability >= 89 ? "8.4"
                                                    : "7.8",
                                 capability, is_own ? "a" : "");
  for (size_t number = 0; number < forms.size(); ++number)
    text += kernel_text(forms[number], number);
  return text;
}

std::string register_list(std::string_view prefix, size_t first, size_t count) {
  std::vector<std::string> names;
  for (size_t index = first; index < first + count; ++index) {
    names.push_back(fmt::format("{}{}", prefix, index));
  }
  return "{" + join(names) + "}";
}

}  // namespace assay::bench
