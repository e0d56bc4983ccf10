// As much JSON and base64 as the protocol needs. libtorch's headers have neither.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

// A request, or a part of one. Plain numbers in requests are integers, and a tagged float keeps its digits.
struct Json {
  enum Kind { Null, Bool, Number, String, List, Map } kind = Null;
  std::string text;
  std::vector<Json> items;
  std::vector<std::string> keys;  // of a map, one for each item

  const Json& operator[](const std::string& key) const {
    static const Json absent;
    auto found = std::find(keys.begin(), keys.end(), key);
    return found == keys.end() ? absent : items[found - keys.begin()];
  }
  bool is(const std::string& tag) const { return (*this)["$"].text == tag; }
  bool is_true() const { return kind == Bool && text == "true"; }
};

inline Json parse(const std::string& line, size_t& at) {
  auto next = [&] { return line.at(at = line.find_first_not_of(" ,:", at)); };
  Json value;
  if (char first = next(); first == '[' || first == '{') {
    value.kind = first == '[' ? Json::List : Json::Map;
    for (++at; next() != ']' && next() != '}'; value.items.push_back(parse(line, at)))
      if (first == '{') value.keys.push_back(parse(line, at).text);
    ++at;
  } else if (first == '"') {
    // Of the escapes, only those of a quote and a backslash occur in what the worker reads.
    value.kind = Json::String;
    for (size_t end = 0; line.at(at) != '"' || !end; at = end) {
      size_t start = at + 1;
      end = line.find_first_of("\"\\", line[at] == '"' ? start : start + 1);
      value.text.append(line, start, end - start);
    }
    ++at;
  } else {
    size_t start = std::exchange(at, line.find_first_of(",]}", at));
    value.kind = first == 'n' ? Json::Null : first == 't' || first == 'f' ? Json::Bool : Json::Number;
    value.text = line.substr(start, at - start);
  }
  return value;
}

inline std::string quote(const std::string& text) {
  std::string result = "\"";
  for (unsigned char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c == '\n' ? "\\n" : std::string(1, c < ' ' || c > '~' ? '?' : c);
  }
  return result + '"';
}

inline std::string join(const std::vector<std::string>& parts) {
  std::string result;
  for (const auto& part : parts) result += (result.empty() ? "" : ", ") + part;
  return result;
}

inline constexpr char kBase64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline std::string to_base64(const void* bytes, size_t count) {
  std::string text((count + 2) / 3 * 4, '=');
  char* out = text.data();
  uint32_t held = 0, bits = 0;
  for (auto *byte = static_cast<const uint8_t*>(bytes), *end = byte + count; byte != end; ++byte)
    for (held = held << 8 | *byte, bits += 8; bits >= 6;) *out++ = kBase64[held >> (bits -= 6) & 63];
  if (bits) *out = kBase64[held << (6 - bits) & 63];
  return text;
}

inline std::string from_base64(const std::string& text) {
  uint8_t digits[256] = {};
  for (uint8_t digit = 0; digit < 64; ++digit) digits[uint8_t(kBase64[digit])] = digit;
  std::string bytes(std::min(text.size(), text.find('=')) * 3 / 4, '\0');
  char* out = bytes.data();
  uint32_t held = 0, bits = 0;
  for (const char* c = text.c_str(); *c && *c != '='; ++c)
    if (held = held << 6 | digits[uint8_t(*c)], (bits += 6) >= 8) *out++ = char(held >> (bits -= 8));
  return bytes;
}
