// The flags of `alloc add ec2` that say how instances are made.
#pragma once

#include <string>
#include <vector>

#include "app/cli/syntax.hpp"
#include "cloud.pb.h"

namespace towline::app {

class RecipeFlags {
 public:
  void declare(Syntax& syntax);
  [[nodiscard]] Result<pb::Recipe> make_recipe() const;
  // Empty if none was given.
  [[nodiscard]] const std::string& any_given() const { return given_; }

 private:
  pb::Recipe recipe_;
  std::string template_;
  std::vector<pb::Variable> tags_;
  std::string given_;
};

// NAME or NAME:VERSION.
void set_launch_template(pb::Recipe& recipe, std::string_view text);

}  // namespace towline::app
