include "dialects/warp/WarpHostOps.td"
