example_classes = {
  'brain_mri': 'BrainMri',
  'char_gpt': 'CharGpt',
  'custom_op': 'CustomOp',
  'digits': 'Digits',
  'fashion_mnist': 'FashionMnist',
  'fine_tune': 'FineTune',
  'fit_ode': 'FitOde',
  'online': 'Online',
  'pinn': 'Pinn',
}
foreach name, class : example_classes
  test(
    name,
    python,
    args: [files('examples.py'), get_variable(name), class],
    env: {'SANITIZERS': get_option('b_sanitize')},
    suite: 'examples',
    timeout: 900,
  )
endforeach
