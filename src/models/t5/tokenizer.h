/* T5's tokenizer. It gives the ids of transformers' T5TokenizerFast from tokenizer.json and, in a folder without that
 * file, those of T5Tokenizer from spiece.model. */
#pragma once

#include "models/t5/unigram.h"

typedef struct Tokenizer Tokenizer;

/* `path` is a folder, or one of those two files in it. */
Tokenizer *tokenizer_open(const char *path, Error *err);
void tokenizer_free(Tokenizer *tokenizer);

/* One more than the highest id. */
int64_t tokenizer_size(const Tokenizer *tokenizer);
int64_t tokenizer_pad_id(const Tokenizer *tokenizer);

/* Replaces `ids` with at most `limit` ids, of which the last ends the text. */
bool tokenizer_encode(const Tokenizer *tokenizer, Span text, int64_t limit, TokenIds *ids, bool *was_cut, Error *err);
