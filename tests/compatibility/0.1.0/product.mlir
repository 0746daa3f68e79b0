builtin.module {
  func.func @main(%0: tensor<256x256xi8>, %1: tensor<256x256xi8>) -> tensor<256x256xi8> {
    %2 = ccuo.matmul %0, %1 : (tensor<256x256xi8>, tensor<256x256xi8>) -> tensor<256x256xi32>
    %3 = ccuo.cast %2 : (tensor<256x256xi32>) -> tensor<256x256xi8>
    func.return %3 : tensor<256x256xi8>
  }
}
