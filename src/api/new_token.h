#pragma once

#include "api/tokens.h"

namespace berth::api {

// What a token is made under.
struct TokenTerms {
  const control::Rules& rules;
  const v1::AccessConfig& config;
  const CheckPool& check_pool;
  Time now;
};

// The token that the request asks for, with a new id.
Result<v1::Token> NewToken(const control::Principal& caller, const v1::CreateTokenRequest& request,
                           const TokenTerms& terms);

}  // namespace berth::api
