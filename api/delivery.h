// Puts a command's outcome where the request asks: its text, its JSON, its signature and its
// reports. Reports are made from the sealed JSON, so `assay report` gives the same ones later.
#pragma once

#include "api/commands.h"
#include "evidence/record/record.h"

namespace assay {

/// Refuses a key, or a file that may not be written, now rather than after the work. Keeps the key.
Request prepared(Request request);

/// Whether anything will hold the record.
bool keeps_evidence(const Request& request);

/// A record's JSON for the file at `path`: signed, if the request has a key.
std::string evidence_for(const Request& request, const std::string& json, const std::string& path);

/// Returns the exit status. Standard output holds the JSON alone, if it is asked for there.
int deliver(const Request& request, Verdict verdict, const std::string& text,
            const std::string& json);

/// The commands that work on evidence. Each returns its exit status.
int report(const Request& request);
int verify(const Request& request);
int keygen(const Request& request);

}  // namespace assay
