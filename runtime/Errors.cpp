#include "runtime/Errors.h"

namespace attile {

Error::~Error() = default;

} // namespace attile
